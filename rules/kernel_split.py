"""A kernel has two stages, which would each need fewer registers by themselves.

The compiler overlaps the end of one stage with the start of the next, and holds the values of
both. As two kernels, they hand over only what is live between them.

```cuda
for (int v = 0; v < 8; v++) reconstruct(cells, v, left[v], right[v]);
solve(left, right, flux);    // the second kernel would start here
```

That takes a new buffer and a second launch, and the memory traffic may cost more than the
registers gain. So this is **advice** only. Both parts are compiled, with the values between them
stored and loaded, and the figures of the larger are given if it gains an occupancy step or halves
the spills.

It cuts a CUDA or HIP kernel between two of its outermost statements, where both parts have a fair
share of the work and no shared memory in common. Indices are computed anew in the second.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tree_sitter import Node

from regfix.analysis.effects.events import Space
from regfix.analysis.effects.summary import Effects, effects_of
from regfix.analysis.flow.loops import total_weight
from regfix.analysis.flow.variables import declared_by, is_own, offset_of
from regfix.analysis.pressure.liveness import words_of
from regfix.gpu.targets import Dialect
from regfix.rewrite.context import listed, wants_registers
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.programming_model import Flag
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import field

# In operations: the least for a part, and the most for a value that is computed anew.
_LIGHTEST, _CHEAP = 40, 8
_SMALLEST_SHARE = 0.05
_MOST_CUTS, _MOST_STATEMENTS, _MOST_WORDS = 2, 400, 128
# Each thread has a place in a buffer of its own for each value.
_COPY = (
    "{{ struct regfix_value {{ decltype({name}) value; }};"
    " auto *regfix_own = (regfix_value *)&{name};"
    " auto *regfix_kept = (regfix_value *)({number}ull << 36) + blockIdx.x * 1024 + threadIdx.x;"
    " __builtin_memcpy((void *)regfix_{to}, regfix_{source}, sizeof(regfix_value)); }}"
)


@dataclass(frozen=True)
class _Cut:
    before: Sequence[Node]
    after: Sequence[Node]
    carried: list[Variable]
    words: int
    # Of the work, in the smaller part.
    share: float


@rule("kernel-split", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    is_native = function.role is Role.KERNEL and function.program.dialect is not Dialect.SYCL
    if not is_native or not context.measurements or not wants_registers(context):
        return
    cuts = sorted(_cuts(function), key=lambda cut: (cut.words + 8) / cut.share**0.5)
    for cut in cuts[:_MOST_CUTS]:
        names = listed(each.name for each in cut.carried)
        passed = f", which hand {names} on through memory ({4 * cut.words} B a thread)"
        message = f"cut here into two kernels{passed * bool(cut.carried)}, the larger"
        parts = _first_part(function, cut), _second_part(function, cut)
        yield Finding(function.file.span(cut.after[0]), message, what_if=parts)


def _cuts(kernel: Function) -> Iterator[_Cut]:
    statements = _stages(kernel.body)
    if len(statements) > _MOST_STATEMENTS or "goto" in kernel.names_used:
        return
    effects = [effects_of(kernel, each) for each in statements]
    if any(Flag.UNREADABLE in each.flags for each in effects):
        return
    weights = list(accumulate(total_weight(kernel, each) for each in statements))
    heads = list(accumulate(effects))
    tails = list(accumulate(effects[::-1]))[::-1]
    cheap = _cheap_variables(kernel, statements, effects)
    for at in range(1, len(statements)):
        least = min(weights[at - 1], weights[-1] - weights[at - 1])
        head, tail = heads[at - 1], tails[at]
        if least < max(_LIGHTEST, _SMALLEST_SHARE * weights[-1]) or all(map(_shares, (head, tail))):
            continue
        visible = (v for v in head.writes & tail.reads if _is_visible(kernel, v, statements[at]))
        carried = sorted(
            (v for v in visible if v not in cheap and is_own(kernel, v)), key=offset_of
        )
        words = sum(words_of(kernel, each) for each in carried)
        if words <= _MOST_WORDS:
            yield _Cut(statements[:at], statements[at:], carried, words, least / weights[-1])


def _stages(block: Node) -> list[Node]:
    """Its statements, with those of a last `if (i < n) { ... }` in that one's place."""
    *first, last = block.named_children or [block]
    inner = field(last, "consequence") if last.type == "if_statement" else None
    is_guard = inner and inner.type == "compound_statement" and not field(last, "alternative")
    return [*first, *_stages(inner)] if inner and is_guard else block.named_children


def _shares(effects: Effects) -> bool:
    return any(region.space is Space.SHARED for region in effects.loads | effects.stores)


def _is_visible(kernel: Function, variable: Variable, at: Node) -> bool:
    return symbols_of(kernel).lookup(variable.name, at.start_byte - 1) is variable


def _cheap_variables(
    kernel: Function, statements: Sequence[Node], effects: Sequence[Effects]
) -> set[Variable]:
    """Those that are set once, with little work, from the parameters and the thread's index."""
    cheap: set[Variable] = set()
    dear: set[Variable] = set()
    for statement, does in zip(statements, effects, strict=True):
        declared = set(declared_by(kernel, statement))
        is_light = total_weight(kernel, statement) <= _CHEAP * len(declared)
        is_cheap = is_light and not (does.loads or does.flags or does.reads & dear)
        dear |= does.writes - declared if is_cheap else does.writes
        cheap |= declared
    return cheap - dear


def _first_part(kernel: Function, cut: _Cut) -> tuple[Edit, ...]:
    file, first, last = kernel.file, cut.after[0], cut.after[-1]
    rest = Span(file.path, file.start_of(first), last.end_byte)
    return (Edit.replace(rest, _copies(cut, to="kept", source="own")),)


def _second_part(kernel: Function, cut: _Cut) -> tuple[Edit, ...]:
    """Declarations and early exits stay, and the compiler drops those that have no use."""
    file = kernel.file
    gone = (
        n for n in cut.before if n.type.endswith(("statement", "loop")) and not _exits(kernel, n)
    )
    return (
        *(Edit.replace(Span(file.path, file.start_of(each), each.end_byte)) for each in gone),
        Edit.insert(file.path, file.start_of(cut.after[0]), _copies(cut, to="own", source="kept")),
    )


def _exits(kernel: Function, statement: Node) -> bool:
    effects = effects_of(kernel, statement)
    return Flag.RETURNS in effects.flags and not (effects.writes or effects.stores)


def _copies(cut: _Cut, *, to: str, source: str) -> bytes:
    numbered = enumerate(cut.carried, 1)
    copies = (_COPY.format(name=v.name, number=n, to=to, source=source) for n, v in numbered)
    return "".join(f"{each}\n" for each in ("", *copies)).encode()
