"""Which launches are a kernel's, and where it gets to code that is not followed."""

from collections.abc import Callable, Iterator
from pathlib import Path

from regfix.analysis.host.runtime import Run
from regfix.analysis.host.values import (
    CODE,
    Code,
    Value,
    identity,
    part_of,
)
from regfix.analysis.launch.runs import Survey
from regfix.semantic.function import CLASSES, Role
from regfix.semantic.instances import MOST_INSTANTIATIONS
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.linkage import outside_use, units_using, unread_use
from regfix.semantic.program import Program
from regfix.semantic.tree import Body
from regfix.semantic.types import Type
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import ancestors, enclosing, last_name, text

# Of what is launched, and of its class.
Test = Callable[[Value | None, Type | None], bool]


def recognizer(survey: Survey) -> Test:
    """It also starts the survey wherever such a launch may be."""
    if survey.kernel.is_lambda:
        return _lambda(survey)
    return (_function_object if survey.kernel.role is Role.KERNEL_BODY else _function)(survey)


def _function(survey: Survey) -> Test:
    kernel, program = survey.kernel, survey.kernel.program
    own = survey.model(program).defined_at(*kernel.end)
    if len(own) > MOST_INSTANTIATIONS:
        raise Unknown(f"it has more than {MOST_INSTANTIATIONS} instantiations")
    for symbol in own:
        survey.start_at_users(program, symbol)
    mangled = {symbol.mangled for symbol in own if Trait.INTERNAL not in symbol.traits}

    def is_ours(value: Value | None, _: Type | None) -> bool:
        if not isinstance(value, Code) or not (symbol := value.symbol) or not own:
            return False
        if definition := value.site.body.model.definitions.get(symbol.number):
            return (definition.span.path, definition.span.end) == kernel.end
        is_instance = Trait.INSTANCE in symbol.traits and symbol.qualified == own[0].qualified
        return is_instance or symbol.mangled in mangled

    return is_ours


def _lambda(survey: Survey) -> Test:
    """Its launches are found from the function that it is written in."""
    kernel, program = survey.kernel, survey.kernel.program
    for symbol in survey.model(program).defined_at(*kernel.owner.end) if kernel.owner else ():
        survey.start_at(program, symbol)
    survey.gaps += _direct_calls(survey, program)

    def is_ours(value: Value | None, _: Type | None) -> bool:
        code = value and (value if isinstance(value, Code) else part_of(value, CODE))
        return isinstance(code, Code) and code.function == kernel.end

    return is_ours


def _function_object(survey: Survey) -> Test:
    """Its launches are found from the functions that name its class."""
    kernel, program = survey.kernel, survey.kernel.program
    own = survey.model(program).defined_at(*kernel.end)
    name = kernel.qualifiers[-1]
    names = {operator.qualified.removesuffix("::operator()") for operator in own}
    for operator in own[:1]:
        survey.gaps += filter(None, [outside_use(program, operator)])
        for home in units_using(program, operator):
            model = survey.model(home)
            survey.gaps += filter(None, [unread_use(home, model, operator, frozenset())])
            survey.gaps += _direct_calls(survey, home)
            for path, offset in home.occurrences(name):
                user = home.function_at(home.file(path), offset, outermost=True)
                symbols = model.defined_at(*user.end) if user else []
                is_returned = any(_is_made_of(each.type, names) for each in symbols)
                if is_returned or _spreads(home, path, offset, name, is_in_body=bool(user)):
                    where = home.where(path, offset)
                    reason = f"code that does not name `{name}` may launch it, by way of {where}"
                    survey.gaps.append(Unknown(reason))
                for symbol in symbols:
                    survey.start_at(home, symbol)
    return lambda _, type_: bool(type_ and _is_made_of(type_, names))


def _is_made_of(type_: Type, names: set[str]) -> bool:
    """A template may derive from its argument, or hold one."""
    if type_.element:
        return _is_made_of(type_.element, names)
    held = type_.record.arguments if type_.record else ()
    is_named = type_.record is not None and type_.record.name in names
    return is_named or any(_is_made_of(each, names) for each in held)


def _spreads(home: Program, path: Path, offset: int, name: str, *, is_in_body: bool) -> bool:
    """As a base, an alias, a member, a global or part of a signature does."""
    node = home.file(path).root.descendant_for_byte_range(offset, offset + 1)
    if node is None or is_in_body:
        return node is None or enclosing(node, ("base_class_clause",)) is not None
    classes = (each for each in ancestors(node) if each.type in CLASSES)
    is_own = any(text(last_name(c.child_by_field_name("name"))) == name for c in classes)
    return not is_own and not home.code(path).startswith(f"{name}::operator()".encode(), offset)


def _direct_calls(survey: Survey, home: Program) -> Iterator[Unknown]:
    """Another kernel may run it as a helper, with its own sizes and data."""
    model = survey.model(home)
    for operator in model.defined_at(*survey.kernel.end):
        for user in (each for each in model.users.get(operator, ()) if not each.is_library):
            body = model.body(user.number)
            nodes = body.nodes if isinstance(body, Body) else ()
            if not nodes or any(n.op is Op.CALL and n.symbol is operator for n in nodes):
                yield Unknown(f"`{user.name}` calls it, which is no launch")


def losses(survey: Survey, run: Run, is_ours: Test) -> Iterator[Unknown]:
    """Where the kernel, or a function that leads to its launch, gets to code that was not run."""
    for code, cause in run.escapes.code:
        if is_ours(code, None) or code.function in survey.watched or _leads_on(survey, run, code):
            name = f"the address of `{code.symbol.name}`" if code.symbol else "the lambda"
            yield Unknown(f"{name} is handed on at {cause.site.where}", needs=cause.needs)
    for launch in run.launches:
        is_watched = isinstance(launch.kernel, Code) and launch.kernel.function in survey.watched
        if is_watched and not is_ours(launch.kernel, None):
            yield Unknown(f"it is launched from the device, at {launch.site.where}")
    for cause in (cause for type_, cause in run.handed_on if is_ours(None, type_)):
        yield Unknown(f"the function object is handed on at {cause.site.where}", needs=cause.needs)


def _leads_on(survey: Survey, run: Run, code: Code) -> bool:
    """Of a lambda: whether the kernel is written in it, or the run had to enter it."""
    _, body, node = code.site
    if code.symbol or not body.span:
        return False
    path, kernel = body.span.path, survey.kernel
    if path == kernel.file.path and node.start <= kernel.node.start_byte < node.end:
        return True
    return any(identity(s) in run.orders.required for s in body.model.defined_at(path, node.end))
