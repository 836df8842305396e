"""The variants of a kernel that are worth timing, since half of real gains show in no report."""

from collections.abc import Callable
from functools import partial
from itertools import chain, zip_longest

from regfix.gpu.resources import Resources
from regfix.search.candidate import is_safe
from regfix.search.results import Entry, Permission, Results, cheaper_math, distinct

_LONGEST = 12
# The least of each is often the fastest, even where the other figures are worse for it.
_SIGNS: tuple[Callable[[Resources], float], ...] = (
    lambda resources: resources.scratch_bytes,
    lambda resources: resources.code_bytes,
    lambda resources: resources.work.loads if resources.work else 0,
)


def shortlist(results: Results, unsafe: bool) -> list[Entry]:
    """The report's winner, then by turns the best of each rule, register step and other figure."""
    changed = [
        entry
        for entry in results.entries.values()
        if entry.variant
        and (unsafe or is_safe(entry.variant))
        and not entry.judgement.may_not_launch
        and any(before.resources != after.resources for before, after in entry.pairs)
    ]
    ranked = sorted(changed, key=lambda entry: -entry.progress)
    one_rule = [entry for entry in ranked if len(_rules(entry)) <= 1]
    by_rule = distinct(one_rule, _rules)
    by_step = distinct(ranked, lambda entry: tuple(a.occupancy.waves for _, a in entry.pairs))
    winners = [results.winners(Permission(unsafe, trades))[:1] for trades in (False, True)]
    by_figure = [min(ranked, key=partial(_total, figure)) for figure in _SIGNS if ranked]
    turns = zip_longest(by_rule, by_figure, by_step, distinct(one_rule, _figures))
    others = chain.from_iterable(turns)
    return distinct(filter(None, chain(*winners, others)), _figures)[:_LONGEST]


def _total(figure: Callable[[Resources], float], entry: Entry) -> float:
    return sum(figure(after.resources) for _, after in entry.pairs)


def _rules(entry: Entry) -> frozenset[str]:
    return frozenset(c.rule for c in entry.variant - cheaper_math(entry.variant))


def _figures(entry: Entry) -> object:
    return entry.figures, tuple(after.resources.code_bytes for _, after in entry.pairs)
