"""The variants of a kernel that are worth timing, since half of real gains show in no report."""

from itertools import chain, zip_longest

from regfix.search.candidate import is_safe
from regfix.search.ledger import Entry, Ledger, Permission, cheaper_math, distinct

_LONGEST = 10


def shortlist(ledger: Ledger, unsafe: bool) -> list[Entry]:
    """The report's winner, then by turns each rule's best and each register step's best."""
    changed = [
        entry
        for entry in ledger.entries.values()
        if entry.variant
        and (unsafe or is_safe(entry.variant))
        and not entry.judgement.may_not_launch
        and any(before.resources != after.resources for before, after in entry.pairs)
    ]
    ranked = sorted(changed, key=lambda entry: -entry.progress)
    one_rule = [entry for entry in ranked if len(_rules(entry)) <= 1]
    by_rule = distinct(one_rule, _rules)
    by_step = distinct(ranked, lambda entry: tuple(a.occupancy.waves for _, a in entry.pairs))
    winners = [ledger.winners(Permission(unsafe, trades))[:1] for trades in (False, True)]
    others = chain.from_iterable(zip_longest(by_rule, by_step, distinct(one_rule, _figures)))
    return distinct(filter(None, chain(*winners, others)), _figures)[:_LONGEST]


def _rules(entry: Entry) -> frozenset[str]:
    return frozenset(c.rule for c in entry.variant - cheaper_math(entry.variant))


def _figures(entry: Entry) -> object:
    return entry.figures, tuple(after.resources.code_bytes for _, after in entry.pairs)
