"""What the runtime's functions do in a run: allocate, copy and launch."""

from dataclasses import dataclass, field, replace

from regfix.analysis.effects.uses import may_change
from regfix.analysis.host.calls import Calls, Orders
from regfix.analysis.host.cases import Values
from regfix.analysis.host.places import CHANGED
from regfix.analysis.host.values import (
    CODE,
    UNSET,
    Code,
    Constant,
    Fact,
    Object,
    Opaque,
    Pointer,
    Site,
    Value,
    descendants,
    entries_of,
    needs_of,
    part_of,
    sign_of,
)
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.layers import layer_kernels
from regfix.semantic.program import Program
from regfix.semantic.programming_model import LaunchPart
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Kind, Type

_AXES = ("dim3::x", "dim3::y", "dim3::z")
_MAY_ASK = "other code may ask for local memory at {where}"
# In dynamic shared memory: its extents, and the bytes of each element.
SharedArray = tuple[Values, int]


@dataclass(frozen=True)
class Launch:
    site: Site
    # A `Code`, a function object, or whatever else the run made of it.
    kernel: Value
    # The class of a function object.
    kernel_type: Type | None
    # One for each dimension; None where the launch has none.
    grid: Values | None
    block: Values | None
    shared: tuple[SharedArray, ...]
    # None where they cannot be told apart.
    arguments: Values | None
    facts: tuple[Fact, ...]
    is_cooperative: bool = False


@dataclass
class _Submission:
    """What one command group has asked for."""

    loops_around: int
    local_memory: dict[object, SharedArray] = field(default_factory=dict)


class Run(Calls):
    def __init__(self, orders: Orders, program: Program, root: Body) -> None:
        super().__init__(orders, program, root)
        self.asks_occupancy = self.sets_attribute = False
        self._submissions: dict[Object, _Submission] = {}

    @property
    def launches(self) -> list[Launch]:
        return [each for each in self.findings if isinstance(each, Launch)]

    def launch(self, node: Node) -> None:
        # The shape comes before the arguments, but the compiler chooses the order within each.
        (kernel,), (grid, block, shared, _), given = (
            self.bound_together((each.type for each in parts), parts)
            for parts in (node.children[:1], node.children[1:5], node.children[5:])
        )
        self._launched(node, kernel, (grid, block, shared), tuple(given))

    def library_call(self, node: Node, callee: Symbol, given: list[Value]) -> Value | None:
        kind = self.frame.program.language.runtime(callee)
        result: Value | None = kind and getattr(self, f"_{kind.name.lower()}")(node, given)
        return result

    def _launched(
        self, node: Node, kernel: Value, shape: Values, given: Values | None, **more: bool
    ) -> None:
        grid, block = (tuple(part_of(each, (axis,)) for axis in _AXES) for each in shape[:2])
        site, shared, facts = self.site(node), ((shape[2:], 1),), self.state.facts
        self._record(Launch(site, kernel, None, grid, block, shared, given, facts, **more))
        for value in (*(given or ()), *([] if isinstance(kernel, Code) else [kernel])):
            self.lose(value, node)

    def _record(self, launch: Launch) -> None:
        if doubt := self.doubt:
            size = (replace(doubt),)
            given = launch.arguments and tuple(replace(doubt) for _ in launch.arguments)
            launch = replace(launch, grid=size, block=size, shared=((size, 1),), arguments=given)
        if self.is_reached:
            self.findings.append(launch)

    def _inspects(self, node: Node, _: list[Value]) -> Value:
        return self.opaque(node)

    def _sets_attribute(self, node: Node, _: list[Value]) -> Value:
        self.sets_attribute = True
        return self.opaque(node)

    def _asks_occupancy(self, node: Node, given: list[Value]) -> Value:
        self.asks_occupancy = True
        for parameter, value in zip(node.named.parameters, given, strict=False):
            pointee = parameter.element
            if pointee and not pointee.const and pointee.kind in (Kind.INT, Kind.RECORD):
                self.write(value, self.opaque(node, CHANGED), node)
        return self.opaque(node)

    def _copies(self, node: Node, given: list[Value]) -> Value:
        destination, source = given[Trait.METHOD in node.named.traits :][:2]
        for pointer in (each for each in descendants([source]) if isinstance(each, Pointer)):
            self.sent.append(held := self.state.read(pointer.target, pointer.reach))
            self.lose(held, node)
        self.lose(destination, node)
        return self.opaque(node)

    def _ends(self, *_: object) -> Value:
        self.is_reached = False
        return UNSET

    def _returns_allocation(self, node: Node, _: list[Value]) -> Value:
        return self.allocation(node)

    def _stores_allocation(self, node: Node, given: list[Value]) -> Value:
        self.write(given[0], self.allocation(node), node)
        for parameter, value in zip(node.named.parameters[1:], given[1:], strict=False):
            if parameter.element and parameter.element.is_integer:
                self.write(value, self.opaque(node), node)
        return self.opaque(node)

    def _stores_symbol(self, node: Node, given: list[Value]) -> Value:
        self.write(given[0], given[1], node)
        return self.opaque(node)

    def _owns_allocation(self, node: Node, given: list[Value]) -> Value:
        """Unless it is made from something that may lend it memory."""
        language = self.frame.program.language
        written = (c.type for c in node.children if c.op is not Op.CONSTRUCT or c.children)
        is_lent = any(language.lends_memory(each) for each in written)
        # Host data is written back when the buffer ends.
        for parameter, value in zip(node.named.parameters, given[1:], strict=False):
            if is_lent or language.launch_part(parameter) is not LaunchPart.PLAIN:
                self.lose(value, node)
        self.write(given[0], self.opaque(node) if is_lent else self.allocation(node), node)
        return UNSET

    def _shares_allocation(self, node: Node, given: list[Value]) -> Value | None:
        callee, is_made = node.named, node.op is Op.CONSTRUCT
        if is_made and self.frame.program.language.is_local_memory(node.type):
            return self._asks_local_memory(node, given)
        if len(given) <= is_made:
            return None
        is_own_object = Trait.METHOD in callee.traits and not is_made
        found = given[is_made]
        if is_own_object or callee.parameters[0].reference:
            found = self.read(found, node)
        if callee.name == "operator[]":
            found = self.shifted(found, given[1], node)
        if is_made:
            self.write(given[0], found, node)
        return found

    def _forwards(self, _: Node, given: list[Value]) -> Value | None:
        return given[0] if len(given) == 1 else None

    def _swaps(self, node: Node, given: list[Value]) -> Value | None:
        held = node.named.parameters[0]
        if held.record and not held.record.is_library:
            if not held.record.layout.is_copied_bitwise:
                return None
        elif _holds_own_class(held):
            # An array's or a pair's parts are exchanged by the project's `swap`, if it has one.
            return None
        first, second = (self.read(each, node) for each in given)
        self.write(given[0], second, node, node.named.parameters[0])
        self.write(given[1], first, node, node.named.parameters[0])
        return UNSET

    def _smaller(self, node: Node, given: list[Value]) -> Value | None:
        parameters = node.named.parameters
        if len(given) != 2 or not all(each.is_integer for each in parameters):
            return None
        if not node.is_place:
            return self.operation("min", tuple(given), node)
        # A reference that is kept sees later changes to the operands.
        user = node.parent and node.parent.symbol
        if may_change(self.frame.body, node) and not (user and user.is_library):
            return None
        found = self.operation("min", tuple(self.read(each, node) for each in given), node)
        # It gives a reference to a constant, which is only read.
        return self.held(found, node)

    def _holds_arguments(self, node: Node, given: list[Value]) -> Value:
        held = tuple(value for _, value in self._written_arguments(node, given))
        is_copy = len(held) == 1 and node.children[0].type.unqualified == node.type.unqualified
        self.write(given[0], held[0] if is_copy else self.operation("holds", held, node), node)
        return UNSET

    def _asks_local_memory(self, node: Node, given: list[Value]) -> Value | None:
        """Where it declines, the handler escapes, and its launch's local memory is unknown."""
        record = node.type.record
        element = record.arguments[0].size if record and record.arguments else None
        first, second = (*map(self._submission, given[1:3]), None, None)[:2]
        written = self._written_arguments(node, given)
        if not (submission := first or second) or not element or not written:
            return None
        counts = () if first else self._extents(written[0][1], node)
        if self.doubt or self.loops_around > submission.loops_around:
            counts = (self.doubt or self.opaque(node),)
        submission.local_memory[self.frame.path, node] = counts, element
        self.write(given[0], self.allocation(node), node)
        return UNSET

    def _submits(self, node: Node, given: list[Value]) -> Value | None:
        handler, closure = self.local(node, node), given[1]
        self._submissions[handler.target] = _Submission(self.loops_around)
        parameter = node.named.parameters[0 if Trait.METHOD in node.named.traits else 1]
        if not parameter.reference:
            closure = self.held(closure, node.children[1])
        return self.opaque(node) if self.call_object(node, closure, [handler]) else None

    def _launches(self, node: Node, given: list[Value], *, is_cooperative: bool = False) -> Value:
        kernel = self.read(given[0], node) if node.named.parameters[0].reference else given[0]
        arguments = None
        if isinstance(kernel, Code) and kernel.symbol and isinstance(given[3], Pointer):
            indices = (Constant(self.site(node), n) for n in range(len(kernel.symbol.parameters)))
            addresses = (self.read(self.shifted(given[3], index, node), node) for index in indices)
            arguments = tuple(self.read(address, node) for address in addresses)
        shape = given[1], given[2], given[4] if given[4:] else UNSET
        self._launched(node, kernel, shape, arguments, is_cooperative=is_cooperative)
        return self.opaque(node)

    def _launches_cooperatively(self, node: Node, given: list[Value]) -> Value:
        return self._launches(node, given, is_cooperative=True)

    def _launches_object(self, node: Node, given: list[Value]) -> Value | None:
        written = self._written_arguments(node, given)
        if not written:
            return None
        *rest, (kernel_type, kernel) = written
        language, block = self.frame.program.language, None
        for type_, value in rest:
            part = language.launch_part(type_)
            if part in (LaunchPart.GROUPS, LaunchPart.CONFIGURED_GROUPS):
                groups = value if part is LaunchPart.GROUPS else self._extents(value, node, 0)[0]
                block = self._extents(self._extents(groups, node, 1)[0], node)
        receiver = node.children[0].type
        is_handler = language.launch_part(receiver.element or receiver) is LaunchPart.HANDLER
        shared = self._local_memory(given[0], node) if is_handler else ()
        if any(language.may_ask_local_memory(type_) for type_, _ in rest):
            shared = (((self.opaque(node, _MAY_ASK),), 1),)
        site, facts = self.site(node), self.state.facts
        self._record(Launch(site, kernel, kernel_type, None, block, shared, (kernel,), facts))
        for value in entries_of(kernel).values():
            if not isinstance(value, Code):
                self.lose(value, node)
        return self.opaque(node)

    def _runs_body(self, node: Node, given: list[Value]) -> Value | None:
        written = self._written_arguments(node, given)
        closures = [pair for pair in written if isinstance(part_of(pair[1], CODE), Code)]
        # One that the host runs may launch kernels itself.
        if len(closures) != 1 or not _is_run_on_device(part_of(closures[0][1], CODE)):
            return None
        ((kernel_type, kernel),) = closures
        site, facts = self.site(node), self.state.facts
        self._record(Launch(site, kernel, kernel_type, None, None, (), (kernel,), facts))
        pairs = zip(given, node.children, strict=True)
        others = (value for value, each in pairs if each.type != kernel_type)
        captured = (value for value in entries_of(kernel).values() if not isinstance(value, Code))
        for value in (*others, *captured):
            self.lose(value, node)
        return self.opaque(node)

    def _written_arguments(self, node: Node, given: list[Value]) -> list[tuple[Type, Value]]:
        """Their types and values, without `this` and the defaults."""
        backwards = zip(node.named.parameters[::-1], given[::-1], node.children[::-1], strict=False)
        return [
            (child.type, self.read(value, node) if parameter.reference else value)
            for parameter, value, child in backwards
            if child.start < child.end
        ][::-1]

    def _submission(self, handler: Value) -> _Submission | None:
        return self._submissions.get(handler.target) if isinstance(handler, Pointer) else None

    def _local_memory(self, handler: Value, at: Node) -> tuple[SharedArray, ...]:
        submission = self._submission(handler)
        unseen = self.read(handler, at)
        if submission and not isinstance(unseen, Opaque):
            return tuple(submission.local_memory.values())
        return (((self.opaque(at, _MAY_ASK, needs_of(unseen)),), 1),)

    def _extents(self, value: Value, at: Node, position: int | None = None) -> Values:
        """What a range was made of, or one of those. Else a value that is no number."""
        held = tuple(value.parts) if sign_of(value) == "holds" else ()
        if wanted := held if position is None else held[position : position + 1]:
            return wanted
        return (value if isinstance(value, Opaque) else self.opaque(at, needs=needs_of(value)),)


def _is_run_on_device(code: Value) -> bool:
    if not isinstance(code, Code) or not (span := code.site.body.span):
        return False
    model = code.site.body.model
    own = set(model.defined_at(span.path, code.site.node.end))
    return any(not own.isdisjoint(each.bodies) for each in layer_kernels(model))


def _holds_own_class(type_: Type) -> bool:
    if not (record := type_.innermost.record):
        return False
    return not record.is_library or any(_holds_own_class(t) for _, t in record.layout.fields)
