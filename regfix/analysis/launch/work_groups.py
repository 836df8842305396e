"""The sizes of a SYCL kernel's work-groups, and the local memory that its launches ask for."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import product

from tree_sitter import Node

from regfix.analysis import declarations, typenames
from regfix.analysis.alternatives import certain
from regfix.analysis.host.arithmetic import Term, combined
from regfix.analysis.host.terms import Evaluator, UnknownError
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.view import Unproven
from regfix.analysis.sycl.launches import Launch, constructor_arguments, every_launch
from regfix.analysis.usage import is_behind_macro
from regfix.semantic.function import Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import (
    callee_name,
    compact,
    field,
    find,
    last_name,
    operator,
    text,
    unparenthesized,
)

# One term for each dimension, in the order that they are written.
Shape = tuple[Term, ...]

_MOST_SHAPES = 64
_LISTS = ("argument_list", "initializer_list")
_COPYING = re.compile(r"(?:nd_)?range|launch_config|(?:local_)?accessor|buffer|nd_launch|\w+_for")
_READING_METHODS = re.compile(r"size|get(?:_\w+_range)?")


@per_function
def work_groups(kernel: Function) -> list[Shape] | Unproven:
    """Every shape that any launch may give it, in any build."""
    launches = every_launch(kernel)
    if isinstance(launches, Unproven):
        return launches
    shapes: list[Shape] = []
    for launch in launches:
        try:
            shapes += _Ranges(kernel, launch).local()
        except UnknownError as error:
            return Unproven(f"the work-group size at {launch.site.where} is not known: {error}")
    return list(dict.fromkeys(shapes))


def total(shape: Shape) -> Term:
    return reduce(lambda a, b: combined(a, "*", b), shape)


@per_function
def local_bytes(kernel: Function) -> int | Unproven:
    """The most that a launch's local accessors take, which no compiler's report shows."""
    launches = every_launch(kernel)
    if isinstance(launches, Unproven):
        return launches
    try:
        return max(_Ranges(kernel, launch).local_bytes() for launch in launches)
    except UnknownError as error:
        return Unproven(f"the local memory of its launch is not known: {error}")


def type_name(node: Node | None) -> str:
    """`range` for the type `sycl::range<2>`, and for a value that is made by naming it."""
    named = last_name(field(node, "function") or field(node, "type") or node)
    return text(field(named, "name") or named)


class _Ranges:
    """Reads the ranges of one launch. Each method may raise `UnknownError`."""

    def __init__(self, kernel: Function, launch: Launch) -> None:
        self._launch, self._host, self._site = launch, launch.host, launch.site
        self._is_inside = kernel.is_lambda
        self._evaluator = Evaluator(launch.host, Tracer(pointers=False), {})

    def local(self) -> list[Shape]:
        given = self._launch.range
        if given is None or callee_name(self._launch.call) == "parallel_for_work_group":
            raise UnknownError("it has no `nd_range`")
        if type_name(self._made(given)[1]) == "launch_config":
            given = self._parts(given, "launch_config")[0]
        parts = self._parts(given, "nd_range")
        if len(parts) < 2 or not self._is_nd_range(given):
            raise UnknownError("it has no `nd_range`")
        return self._shapes(parts[1])

    def local_bytes(self) -> int:
        launch, host = self._launch, self._host
        if any(type_name(extra) != "properties" for extra in launch.extras):
            raise UnknownError("it may have a reduction")
        if "work_group_scratch_size" in host.names_used:
            raise UnknownError("it may ask for scratch memory")
        handler = host.scopes.resolve(launch.receiver)
        is_given = handler is not None and handler.is_parameter
        if (handler and "queue" in handler.base_type) or not (
            is_given or "handler" in host.names_used
        ):
            return 0
        is_own = handler and is_given and handler.scope.type == "lambda_expression"
        if not handler or not is_own or is_behind_macro(host, handler.name):
            raise UnknownError(f"other code may have `{compact(launch.receiver)}`")
        return sum(map(self._bytes_asked_by, host.scopes.uses(handler)))

    def _bytes_asked_by(self, handler: Node) -> int:
        parent = handler.parent
        if parent and parent.type == "field_expression":
            return 0
        while parent and parent.type == "parenthesized_expression":
            parent = parent.parent
        maker = parent and parent.parent
        if maker and maker.type == "init_declarator":
            maker = maker.parent
        name, written = type_name(maker), field(maker, "function") or field(maker, "type")
        if maker == self._launch.call or name == "get_access":
            return 0
        if name == "accessor" and "local" not in text(written):
            return 0
        listed = next(find(written, "template_argument_list"), None) if written else None
        if name != "local_accessor" or listed is None or parent is None:
            raise UnknownError(f"`{text(handler)}` is handed on at {self._site.at(handler).where}")
        site = declarations.Site.of(self._host)
        element = certain(typenames.named_types(site, listed.named_children[0]))
        sizes = [
            total(shape) for each in parent.named_children[:-1] for shape in self._shapes(each)
        ]
        if not element or not element.size or not all(size.is_fixed for size in sizes):
            raise UnknownError(f"the size of `{compact(written)}` may differ")
        return element.size * max((size.value for size in sizes), default=1)

    def _is_nd_range(self, node: Node) -> bool:
        """Braces alone make a `range` of numbers, and an `nd_range` of ranges."""
        value, maker = self._made(node)
        if maker is not None:
            return type_name(maker) == "nd_range"
        parts = (self._made(part) for part in value.named_children)
        return all(part.type in _LISTS or type_name(maker) == "range" for part, maker in parts)

    def _shapes(self, node: Node) -> list[Shape]:
        node = unparenthesized(node)
        if node.type == "binary_expression" and any(map(self._is_range, node.named_children)):
            raise UnknownError(f"`{compact(node)}` is computed from ranges")
        parts = self._parts(node, "range") if self._is_range(node) else [node]
        if len(parts) == 1 and parts[0] != node and self._is_range(parts[0]):
            return self._shapes(parts[0])
        sizes = [list(self._terms(part)) for part in parts]
        shapes = list(product(*sizes))
        if not parts or len(shapes) > _MOST_SHAPES:
            raise UnknownError(f"`{compact(node)}` can have too many values")
        return shapes

    def _terms(self, number: Node) -> Iterator[Term]:
        for term in self._evaluator.terms(self._site.at(number)):
            # The host function's names mean the same in its lambdas, but not in a class.
            if not self._is_inside and not term.is_fixed:
                raise UnknownError(f"`{term.text}` differs between builds")
            yield (
                term if self._is_inside else Term(term.value, str(term.value), True, term.is_exact)
            )

    def _is_range(self, node: Node) -> bool:
        variable = self._host.scopes.resolve(node)
        if variable and variable.base_type != "auto":
            return type_name(field(variable.declaration, "type")) == "range"
        value = (variable and variable.initializer) or node
        return value.type == "initializer_list" or type_name(value) == "range"

    def _parts(self, node: Node, kind: str) -> list[Node]:
        """The arguments that a value of this class is made from."""
        value, maker = self._made(node)
        if maker is not None and type_name(maker) != kind:
            raise UnknownError(f"`{compact(node)[:40]}` is not seen to be made as a `{kind}`")
        parts = constructor_arguments(value)
        if len(parts) == 1 and kind == "nd_range":
            return self._parts(parts[0], kind)
        return parts or [value]

    def _made(self, node: Node) -> tuple[Node, Node | None]:
        """The expression behind a variable, and the node that names its class, if one does."""
        node = unparenthesized(node)
        variable = self._host.scopes.resolve(node)
        if variable is None:
            return node, None if node.type in _LISTS else node
        value = variable.initializer
        if value is None or not self._keeps_its_value(variable):
            raise UnknownError(f"`{variable.name}` may change, or comes from a caller")
        declared = field(variable.declaration, "type")
        if variable.base_type == "auto" or type_name(value) == type_name(declared):
            return self._made(value)
        if value.type in _LISTS or value.type == "number_literal":
            return value, declared
        raise UnknownError(f"`{variable.name}` comes from `{compact(value)[:40]}`")

    def _keeps_its_value(self, variable: Variable) -> bool:
        is_plain = variable.is_automatic and not (variable.shape or variable.conditional)
        if not is_plain or variable.is_parameter:
            return False
        if "const" in variable.specifiers:
            return True
        uses = self._host.scopes.uses(variable)
        return all(map(_is_read, uses)) and not is_behind_macro(self._host, variable.name)


def _is_read(use: Node) -> bool:
    """Of a range, whose elements can be assigned through `[]`."""
    while use.parent and use.parent.type in ("parenthesized_expression", "subscript_expression"):
        use = use.parent
    parent = use.parent
    if parent is None or parent.type == "binary_expression":
        return parent is not None and operator(parent) != ">>"
    if parent.type == "field_expression":
        return bool(_READING_METHODS.fullmatch(text(field(parent, "field"))))
    while parent.type == "initializer_list" and parent.parent and parent.parent.type in _LISTS:
        parent = parent.parent
    maker = parent.parent if parent.type in _LISTS else None
    if maker and maker.type == "init_declarator":
        maker = maker.parent
    return maker is not None and bool(_COPYING.fullmatch(type_name(maker)))
