"""Each thread works on a tile that is too large for this card's registers.

A constant that sizes a thread's arrays, and by which the launch divides the work, sets how much of
it each thread takes. With half of it, there are twice the threads and smaller arrays.

```cuda
constexpr int TILE_M = 8, TILE_N = 8;
double sum[TILE_M][TILE_N];
```

Whether the code works with another size is not proven, and a smaller tile loads more for each
result. So this is **advice** only. The file is compiled with the constant halved, and the figures
are given if that gains an occupancy step or halves the spills.
"""

import re
from collections.abc import Iterator

from regfix.rewrite.context import has_scratch, wants_registers
from regfix.rule import Context, Finding, rule
from regfix.semantic.call_graph import calls_to, reach
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Sort
from regfix.semantic.program import Program
from regfix.semantic.queries import is_private, symbols_behind
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.variation import variation_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import find as nodes_of
from regfix.source.syntax import operator

_VALUE = re.compile(rb"\w+(?:\s*=|[ \t])\s*\(?(\d+)[uU]?\)?[ \t]*(?:[,;}\r\n]|$)")


@rule("tile-size", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    is_short = wants_registers(context) or has_scratch(context)
    if function.role is not Role.KERNEL or not context.measurements or not is_short:
        return
    sizes = _array_sizes(function)
    dividing = _names_in_launches(function) if sizes else set()
    for name in sorted(sizes.keys() & dividing, key=sizes.__getitem__):
        place = sizes[name]
        written = _VALUE.match(function.program.code(place.path), place.start)
        if written and (value := int(written[1])) % 2 == 0 < value:
            edit = Edit.replace(Span(place.path, *written.span(1)), b"%d" % (value // 2))
            message = f"`{name}` sets how much each thread holds; halving it to {value // 2}"
            yield Finding(place, message, what_if=((edit,),))


def _array_sizes(kernel: Function) -> dict[str, Span]:
    """The constants behind the extents of its threads' own arrays, and where each is named."""
    found: dict[str, Span] = {}
    for function in reach(kernel):
        arrays = (
            v for v in symbols_of(function).variables if v.is_array and is_private(function, v)
        )
        for extent in (each for array in arrays for each in array.extents if each):
            span = function.file.span(extent)
            found |= _constants(function.program, symbols_behind(function, extent), span)
    return found


def _names_in_launches(kernel: Function) -> set[str]:
    """Behind the grid and the block; with no launch in sight, behind what scales an index."""
    names: set[str] = set()
    launches = [call for call in calls_to(kernel) or () if call.node.op is Op.LAUNCH]
    for call in launches:
        grid, block = call.node.children[1:3]
        names |= _named_in(kernel.program, call.body, grid.start, block.end)
    products = (n for n in nodes_of(kernel.body, "binary_expression") if operator(n) == "*")
    for product in () if launches else (n for n in products if b"blockIdx" in (n.text or b"")):
        for body in instances_of(kernel).bodies[:1]:
            names |= _named_in(kernel.program, body, *product.byte_range)
    return names


def _named_in(program: Program, body: Body, start: int, end: int) -> set[str]:
    used = {symbol for at, symbol in body.mentions if start <= at < end}
    return set(_constants(program, used, Span(body.span.path, start, end))) if body.span else set()


def _constants(program: Program, symbols: set[Symbol], text: Span) -> dict[str, Span]:
    """The variables, enumerators and macros that some text rests on, directly or not."""
    found, texts, pending = {}, [text], sorted(symbols, key=lambda each: each.number)
    for symbol in pending:
        if symbol.sort in (Sort.VARIABLE, Sort.ENUMERATOR) and symbol.path:
            found[symbol.name] = Span(symbol.path, symbol.offset, symbol.offset + len(symbol.name))
            texts += symbol.text
            pending += (each for each in symbol.basis if each not in pending)
    for name in frozenset().union(*map(variation_of(program).names_in, texts)):
        for macro in program.macros.definitions(name)[-1:]:
            if macro.span and macro.parameters is None:
                code = program.code(macro.span.path)
                at = code.index(
                    name.encode(), code.index(b"define", macro.span.start) + len("define")
                )
                found[name] = Span(macro.span.path, at, at + len(name))
    return found
