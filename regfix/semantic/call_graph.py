"""Which functions run which, as clang resolved the calls."""

from contextlib import suppress
from dataclasses import dataclass

from tree_sitter import Node

from regfix.semantic.derived import derived
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import home_model, instances_of
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.linkage import is_used_elsewhere, unread_use
from regfix.semantic.macro_arguments import is_macro_use
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.queries import as_written, resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import arguments


@dataclass(frozen=True)
class Call:
    caller: Function
    # None where a macro makes it, or an operator does.
    written: Node | None
    body: Body
    node: Resolved


def function_of(program: Program, model: Model, symbol: Symbol) -> Function | None:
    """Where it is written. A local lambda belongs to the function around it."""
    definition = model.definitions.get(symbol.number)
    if definition is None:
        return None
    return program.function_at(program.file(definition.span.path), definition.span.end - 1)


@derived
def called_by(root: Function) -> list[Function]:
    """Itself, then the project's functions that it runs in this build, also through a library."""
    with suppress(Unknown):
        model = home_model(root)
        reached = model.reached_from(model.defined_at(*root.end))
        found = (function_of(root.program, model, each) for each in reached)
        return list(dict.fromkeys([root, *filter(None, found)]))
    return [root]


@derived
def reach(kernel: Function) -> list[Function]:
    """The kernel, then the device functions that it runs."""
    return [kernel, *(each for each in called_by(kernel)[1:] if each.role is Role.DEVICE)]


def kernels_reaching(function: Function) -> list[Function]:
    return [kernel for kernel in function.program.kernels if function in reach(kernel)]


@derived
def is_recursive(function: Function) -> bool:
    """Whether it may run within itself: by a call, a callback or a virtual function."""
    if function.is_launched:
        return False
    for body in instances_of(function).bodies:
        model = body.model
        callees = model.reached_from(model.uses.get(body.symbol, ()))
        named = (each for each in callees if Trait.LAMBDA not in each.traits)
        if any(function_of(function.program, model, each) is function for each in named):
            return True
        if not all(_calls_only_by_name(model, each) for each in (body.symbol, *callees)):
            return True
    return not instances_of(function).bodies


@derived
def calls_to(function: Function) -> list[Call] | None:
    """In its unit, with its launches. None if it may also be run in another way."""
    program, instances, found = function.program, instances_of(function), []
    for own in instances.bodies:
        model, symbol = own.model, own.symbol
        if _may_run_unseen(symbol) or unread_use(program, model, symbol, instances.decided):
            return None
        for user in model.users.get(symbol, ()):
            body, caller = model.body(user.number), function_of(program, model, user)
            if not isinstance(body, Body) or caller is None:
                return None
            for node in (node for node in body.nodes if node.symbol is symbol):
                launch = _launch_of(node)
                if node.op is Op.NAME and not launch:
                    return None
                call = launch or node
                written = caller.node.named_descendant_for_byte_range(call.start, call.end)
                is_plain = written is not None and _is_plain_call(caller, written, call)
                found.append(Call(caller, written if is_plain else None, body, call))
    return found if instances.bodies else None


@derived
def every_kernel_running(function: Function) -> list[Function] | None:
    """In the whole project; None where some caller may be out of sight, or on the host."""
    if function.role is not Role.DEVICE:
        return [function] if function.is_launched else None
    callers = [function]
    for callee in (each for each in callers if not each.is_launched):
        calls = calls_to(callee) if callee.role is Role.DEVICE else None
        if calls is None or "__host__" in callee.specifiers or is_used_elsewhere(callee):
            return None
        for call in calls:
            # A lambda may be handed to another kernel.
            if Trait.LAMBDA in call.body.symbol.traits and _launches(call.caller):
                return None
            callers += [call.caller] * (call.caller not in callers)
    kernels = [caller for caller in callers if caller.is_launched]
    # The tree shows no call in what a member's or a base's constructor takes by default.
    return kernels if kernels and set(kernels_reaching(function)) <= set(kernels) else None


def receivers(function: Function, argument: Node) -> list[tuple[Function, Variable | None]]:
    """The parameters that an argument goes to, in the project's own functions."""
    found = []
    for body, node in resolved(function, argument):
        call = node.parent
        if call and call.op is Op.CALL and call.symbol and not call.symbol.is_library:
            callee = function_of(function.program, body.model, call.symbol)
            target = body.model.body(call.symbol.number)
            position = list(call.children).index(node)
            if callee and isinstance(target, Body) and position < len(target.parameters):
                found.append((callee, _variable(callee, target.parameters[position])))
    return list(dict.fromkeys(found))


def definitions_called(function: Function, call: Node) -> list[Function]:
    """The project's own functions that a call runs; none unless that is so in every instance."""
    nodes = [(body, as_written(node)) for body, node in resolved(function, call)]
    if any(not node.symbol or node.detail for _, node in nodes):
        return []
    found = [function_of(function.program, body.model, node.named) for body, node in nodes]
    return [] if None in found else list(dict.fromkeys(filter(None, found)))


def _variable(function: Function, symbol: Symbol) -> Variable | None:
    """By its place, since the function's own instances may be of other configurations."""
    named = symbols_of(function).named(symbol.name)
    return next((each for each in named if each.identifier.start_byte == symbol.offset), None)


def _may_run_unseen(symbol: Symbol) -> bool:
    """A virtual function, or the constructor or destructor of what may be a member or a base."""
    is_special = Trait.UNNAMED in symbol.traits and not symbol.name.startswith("operator")
    return is_special or Trait.VIRTUAL in symbol.traits


def _calls_only_by_name(model: Model, symbol: Symbol) -> bool:
    if symbol.sort is not Sort.FUNCTION or symbol.is_library:
        return True
    body = model.body(symbol.number)
    calls = (node for node in body.nodes if node.op is Op.CALL) if isinstance(body, Body) else None
    return calls is not None and all(call.symbol and not call.detail for call in calls)


def _launch_of(name: Resolved) -> Resolved | None:
    while name.parent and name.parent.op is Op.CAST:
        name = name.parent
    launch = name.parent
    return launch if launch and launch.op is Op.LAUNCH and launch.children[0] is name else None


def _launches(function: Function) -> bool:
    return any(node.op is Op.LAUNCH for body in instances_of(function).all for node in body.nodes)


def _is_plain_call(caller: Function, written: Node, call: Resolved) -> bool:
    """Whether each argument in its text is one of the call's, in the same order."""

    def is_one(each: Node) -> bool:
        inside = (each.start_byte <= c.start and c.end <= each.end_byte for c in call.children)
        return sum(inside) == 1

    is_call = written.type == "call_expression" and not is_macro_use(caller, written)
    return is_call and all(map(is_one, arguments(written)))
