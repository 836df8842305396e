"""What to tell of a pressured kernel that the search could not relieve."""

from collections import Counter

from regfix.analysis.pressure.liveness import liveness_of
from regfix.engine.describe import changes_of
from regfix.engine.results import Miss, Search
from regfix.gpu.occupancy import counted_registers
from regfix.search.model import Pair
from regfix.search.results import Results
from regfix.search.verdict import Judgement, Verdict
from regfix.semantic.instances import obstacle_of

_NEAREST, _LARGEST = 2, 6


def search_of(results: Results) -> Search:
    kernel, variants = results.kernel, [variant for variant in results.tried if variant]
    rules = Counter(rule for variant in variants for rule in {each.rule for each in variant})
    nearest = [entry for entry in results.leaders(bool) if any(map(_sheds, entry.pairs))]
    misses = tuple(
        Miss(changes_of(each.variant), tuple(each.pairs), _why_not(each.judgement))
        for each in nearest[:_NEAREST]
    )
    known = [liveness_of(each) for each in kernel.functions if not obstacle_of(each)]
    highest = max(known, key=lambda liveness: liveness.peak, default=None)
    values = [value for value in highest.live_at_peak if value.registers] if highest else []
    return Search(
        len(variants),
        tuple(sorted(rules, key=lambda rule: (-rules[rule], rule))),
        misses,
        (highest.function.file.path, highest.peak_line) if highest and values else None,
        tuple((value.name, value.registers) for value in values[:_LARGEST]),
    )


def _why_not(judgement: Judgement) -> str | None:
    if judgement.verdict is Verdict.CONFIRMED:
        return "that did not hold in every file and build that it is part of"
    return judgement.cost or judgement.reason


def _sheds(pair: Pair) -> bool:
    old, new = (each.resources for each in pair)
    return new.scratch_bytes < old.scratch_bytes or counted_registers(new) < counted_registers(old)
