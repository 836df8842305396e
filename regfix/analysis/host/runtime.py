"""What the runtime's functions do in a run: allocate, copy and launch."""

from collections import defaultdict
from dataclasses import dataclass, replace

from regfix.analysis.host.calls import Calls, Orders
from regfix.analysis.host.places import CHANGED
from regfix.analysis.host.values import (
    UNSET,
    Code,
    Constant,
    Fact,
    Object,
    Opaque,
    Operation,
    Pointer,
    Record,
    Site,
    Value,
    descendants,
    part_of,
)
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Type

_AXES = ("dim3::x", "dim3::y", "dim3::z")


@dataclass(frozen=True)
class Launch:
    site: Site
    # A `Code`, a function object, or whatever else the run made of it.
    kernel: Value
    # The class of a function object.
    kernel_type: Type | None
    # One for each dimension; None where the launch has none.
    grid: tuple[Value, ...] | None
    block: tuple[Value, ...] | None
    # Of dynamic shared memory: a count of elements, and the bytes of each.
    shared: tuple[tuple[tuple[Value, ...], int], ...]
    # None where they cannot be told apart.
    arguments: tuple[Value, ...] | None
    facts: tuple[Fact, ...]
    is_cooperative: bool = False


class Run(Calls):
    def __init__(self, orders: Orders, program: Program, root: Body) -> None:
        super().__init__(orders, program, root)
        self.asks_occupancy = False
        self._local_memory: dict[Object, dict[object, tuple[tuple[Value, ...], int]]] = defaultdict(
            dict
        )

    @property
    def launches(self) -> list[Launch]:
        return [each for each in self.findings if isinstance(each, Launch)]

    def launch(self, node: Node) -> None:
        kernel, grid, block, shared, _, *given = map(self.value, node.children)
        self._launched(node, kernel, (grid, block, shared), tuple(given))

    def library_call(self, node: Node, callee: Symbol, given: list[Value]) -> Value | None:
        kind = self.frame.program.language.runtime(callee)
        result: Value | None = kind and getattr(self, f"_{kind.name.lower()}")(node, given)
        return result

    def _launched(
        self,
        node: Node,
        kernel: Value,
        shape: tuple[Value, ...],
        given: tuple[Value, ...] | None,
        **more: bool,
    ) -> None:
        grid, block = (tuple(part_of(each, (axis,)) for axis in _AXES) for each in shape[:2])
        self._record(
            Launch(
                self.site(node),
                kernel,
                None,
                grid,
                block,
                (((shape[2],), 1),),
                given,
                self.state.facts,
                **more,
            )
        )
        cause = self.opaque(node, CHANGED)
        for value in (*(given or ()), *([] if isinstance(kernel, Code) else [kernel])):
            self.escape(value, cause)

    def _record(self, launch: Launch) -> None:
        if doubt := self.doubt:
            unknown = (replace(doubt),)
            given = launch.arguments and tuple(replace(doubt) for _ in launch.arguments)
            launch = replace(
                launch, grid=unknown, block=unknown, shared=((unknown, 1),), arguments=given
            )
        if self.is_reached:
            self.findings.append(launch)

    def _inspects(self, node: Node, _: list[Value]) -> Value:
        return self.opaque(node)

    def _asks_occupancy(self, node: Node, given: list[Value]) -> Value:
        self.asks_occupancy = True
        for parameter, value in zip(node.named.parameters, given, strict=False):
            is_output = (
                parameter.element
                and not parameter.element.const
                and parameter.element.kind in ("int", "record")
            )
            if is_output:
                self.write(value, self.opaque(node, CHANGED), node)
        return self.opaque(node)

    def _copies(self, node: Node, given: list[Value]) -> Value:
        destination, source = given[Trait.METHOD in node.named.traits :][:2]
        cause = self.opaque(node, CHANGED)
        for pointer in (each for each in descendants([source]) if isinstance(each, Pointer)):
            path = pointer.path[
                : next((n for n, s in enumerate(pointer.path) if not isinstance(s, str)), None)
            ]
            self.sent.append(held := self.state.read(pointer.target, path))
            self.escape(held, cause)
        self.escape(destination, cause)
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
        """Not one that is made from another of its kind, or with properties that may lend it memory."""
        own = node.type.record and node.type.record.name
        classes = (
            each.type.record for each in node.children if each.type.record and each.start < each.end
        )
        is_lent = any(each.name == own or "property_list" in each.name for each in classes)
        for value in given[1:]:
            self.escape(self.read(value, node) if is_lent else UNSET, self.opaque(node, CHANGED))
        if is_lent:
            self.escape(given[1], self.opaque(node, CHANGED))
        for value in (
            each for each in given[1:] if isinstance(each, Pointer) and each.path[-1:] == (0,)
        ):
            self.escape(value, self.opaque(node, CHANGED))
        self.write(given[0], self.opaque(node) if is_lent else self.allocation(node), node)
        return UNSET

    def _shares_allocation(self, node: Node, given: list[Value]) -> Value | None:
        callee, is_made = node.named, node.op is Op.CONSTRUCT
        if len(given) <= is_made:
            return None
        is_address = (Trait.METHOD in callee.traits and not is_made) or callee.parameters[
            0
        ].reference
        found = self.read(given[is_made], node) if is_address else given[is_made]
        if callee.name == "operator[]":
            found = self.shifted(found, given[1], node)
        if is_made:
            self.write(given[0], found, node)
        return found

    def _forwards(self, _: Node, given: list[Value]) -> Value | None:
        return given[0] if len(given) == 1 else None

    def _swaps(self, node: Node, given: list[Value]) -> Value | None:
        held = node.named.parameters[0].innermost
        if held.record and not (held.record.is_library or held.record.layout.is_copied_bitwise):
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
        found = self.operation("min", tuple(self.read(each, node) for each in given), node)
        # It gives a reference to a constant, which is only read.
        self.write(temporary := self.local(node, node), found, node)
        return temporary

    def _holds_arguments(self, node: Node, given: list[Value]) -> Value:
        pairs = zip(node.named.parameters, given[1:], strict=False)
        held = tuple(
            self.read(value, node) if parameter.reference else value for parameter, value in pairs
        )
        is_copy = len(held) == 1 and node.children[0].type.unqualified == node.type.unqualified
        self.write(given[0], held[0] if is_copy else self.operation("holds", held, node), node)
        return UNSET

    def _asks_local_memory(self, node: Node, given: list[Value]) -> Value | None:
        record, handles = (
            node.type.record,
            [
                each
                for each in given[1:]
                if isinstance(each, Pointer) and each.target in self._local_memory
            ],
        )
        if not record or len(handles) != 1 or not record.arguments[0].size:
            return None
        sizes = _held(given[1]) if given[1] is not handles[0] else ()
        if self.doubt or self.loops_around > len(
            self._local_memory[handles[0].target].get(None, ((), 0))[0]
        ):
            sizes = (self.doubt or self.opaque(node),)
        self._local_memory[handles[0].target][self.frame.path, node] = (
            sizes,
            record.arguments[0].size,
        )
        self.write(given[0], self.allocation(node), node)
        return UNSET

    def _submits(self, node: Node, given: list[Value]) -> Value | None:
        handle = self.local(node, node)
        self._local_memory[handle.target] = {None: ((UNSET,) * self.loops_around, 0)}
        parameter, closure = (
            node.named.parameters[1 - (Trait.METHOD in node.named.traits)],
            given[1],
        )
        if not parameter.reference:
            self.write(address := self.local(node.children[1], node), closure, node)
            closure = address
        return self.opaque(node) if self.call_object(node, closure, [handle]) else None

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
        pairs = [*zip(node.named.parameters[::-1], given[::-1], node.children[::-1], strict=False)][
            ::-1
        ]
        values = [
            (child.type, self.read(v, node) if t.reference else v)
            for t, v, child in pairs
            if child.start < child.end
        ]
        if not values:
            return None
        *rest, (kernel_type, kernel) = values
        block, shared = (
            None,
            dict(self._local_memory.get(given[0].target, {}))
            if isinstance(given[0], Pointer)
            else {},
        )
        receiver = node.children[0].type.element or node.children[0].type
        is_unseen = (
            receiver.record
            and receiver.record.name.endswith("handler")
            and (
                not shared
                or (isinstance(given[0], Pointer) and self.escapes.cause_at(given[0].target, ()))
            )
        )
        for type_, value in rest:
            name = type_.record.name.rpartition("::")[2] if type_.record else ""
            if name == "launch_config" and "nd_range" in type_.spelling:
                name, value = "nd_range", _held(value)[0]
            if name == "nd_range":
                block = _held(_held(value)[:2][-1])
            is_unseen = is_unseen or "reduction" in type_.spelling or "scratch" in type_.spelling
        shared.pop(None, None)
        sizes = (
            (((self.opaque(node, "other code may ask for local memory at {where}"),), 1),)
            if is_unseen
            else tuple(shared.values())
        )
        self._record(
            Launch(
                self.site(node),
                kernel,
                kernel_type,
                None,
                block,
                sizes,
                (kernel,),
                self.state.facts,
            )
        )
        held = kernel.entries.values() if isinstance(kernel, Record) else ()
        for value in (each for each in held if not isinstance(each, Code)):
            self.escape(value, self.opaque(node, CHANGED))
        return self.opaque(node)


def _held(value: Value) -> tuple[Value, ...]:
    """The arguments that a range was made of. Of anything else, just that, which is no number."""
    is_made = isinstance(value, Operation) and value.sign == "holds"
    return (
        value.operands
        if isinstance(value, Operation) and is_made
        else (
            value if isinstance(value, Opaque) else Operation("offset", (value,), _site_of(value)),
        )
    )


def _site_of(value: Value) -> Site:
    return next(
        each.site
        for each in descendants([value])
        if isinstance(each, Opaque | Operation | Constant)
    )
