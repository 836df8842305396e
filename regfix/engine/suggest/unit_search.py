"""Searches one unit's kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from regfix.engine.candidates import Found, Inspector, candidates_of
from regfix.engine.describe import advice_of
from regfix.engine.results import Advice
from regfix.engine.suggest.what_ifs import with_figures
from regfix.engine.survey import Survey, Surveyor
from regfix.gpu.resources import Resources
from regfix.project.files import is_header
from regfix.registry import advising_rules, selected_rules
from regfix.rule import Context
from regfix.search.candidate import Candidate
from regfix.search.explore import explore
from regfix.search.kernel import Kernel
from regfix.search.results import Permission, Results, cheaper_math
from regfix.search.trials import Trials
from regfix.semantic.function import Function, Role
from regfix.semantic.linkage import is_used_elsewhere
from regfix.system.time_limit import OutOfTimeError
from regfix.toolchains.toolbox import Edits


@dataclass(frozen=True)
class Searched:
    results: Results
    advice: tuple[Advice, ...]
    # The time limit left some of its variants unmeasured.
    is_cut_short: bool


def search_unit(
    surveyor: Surveyor,
    inspector: Inspector,
    survey: Survey,
    kernels: Sequence[Kernel],
    show_round: Callable[[int], None],
    *,
    for_timing: bool,
) -> dict[Kernel, Searched]:
    settings = surveyor.project.settings
    round_number, is_late, unfinished = 1, False, set[Kernel]()

    def measure(view: Edits) -> list[Resources]:
        nonlocal is_late
        show_round(round_number)
        try:
            return surveyor.measure(survey.program.unit, view)
        except OutOfTimeError:
            # The round's other compiles still count.
            is_late = True
            return []

    def ends_after(served: set[Kernel]) -> bool:
        nonlocal round_number
        round_number += 1
        unfinished.update(served if is_late else ())
        return is_late

    candidates, advice = inspect_kernels(inspector, survey, kernels, for_timing)
    permission = Permission(settings.unsafe_fixes, settings.accept_trades or for_timing)
    trials = Trials(survey.program, measure)
    results = explore(candidates, trials, permission, ends_after)
    patched = {k: results[k].patched(permission) for k in kernels}
    needy = () if is_late else (k for k in kernels if _wants_advice(results[k], permission))
    what_ifs = {k: _what_ifs(inspector, survey, k, patched[k]) for k in needy}
    for kernel, found in with_figures(what_ifs, patched, trials).items():
        advice[kernel] += advice_of(kernel.function, found)
    unfinished.update(kernel for kernel in what_ifs if is_late and what_ifs[kernel])
    return {k: Searched(results[k], tuple(advice[k]), k in unfinished) for k in kernels}


def inspect_kernels(
    inspector: Inspector,
    survey: Survey,
    kernels: Sequence[Kernel],
    for_timing: bool,
    *,
    timed: bool = False,
) -> tuple[dict[Kernel, list[Candidate]], dict[Kernel, list[Advice]]]:
    """One under no pressure gets only cheaper mathematics, unless it is named or will be timed."""
    settings = survey.program.project.settings
    made: dict[object, Candidate] = {}
    candidates: dict[Kernel, list[Candidate]] = {kernel: [] for kernel in kernels}
    advice: dict[Kernel, list[Advice]] = {kernel: [] for kernel in kernels}
    for kernel in kernels:
        has_room = _is_searched(kernel) or for_timing
        rules = [r for r in selected_rules(settings) if has_room or r.quick or r.for_every_kernel]
        for function in filterfalse(_is_linked_from_elsewhere, kernel.functions):
            found = inspector.findings(function, rules, _context(survey, function, timed))
            advice[kernel] += advice_of(function, found) if has_room else []
            for candidate in candidates_of(function, found):
                if has_room or candidate.fix.saves_arithmetic:
                    key = candidate.topic, candidate.rank
                    candidates[kernel].append(made.setdefault(key, candidate))
    return candidates, advice


def _is_searched(kernel: Kernel) -> bool:
    is_named = bool(kernel.function.program.project.settings.kernel)
    return (kernel.is_pressured or is_named) and kernel.has_room


def _wants_advice(results: Results, permission: Permission) -> bool:
    """What-ifs are made on the original, which says little once cheaper mathematics relieves it."""
    best = results.winners(permission)[:1]
    is_outdated = any(each.judgement.relieves and cheaper_math(each.variant) for each in best)
    return results.patched(permission).has_room and not is_outdated


def _what_ifs(inspector: Inspector, survey: Survey, kernel: Kernel, patched: Kernel) -> list[Found]:
    settings, function = survey.program.project.settings, kernel.function
    rules = [rule for rule in selected_rules(settings) if _is_searched(patched)]
    rules += advising_rules(settings)
    found = inspector.findings(function, rules, _context(survey, function, timed=False))
    return [(rule, finding) for rule, finding in found if finding.what_if]


def _is_linked_from_elsewhere(function: Function) -> bool:
    """Kernels of other files would run the edit unmeasured, and their caps might not link."""
    is_exported = function.role is Role.DEVICE and not is_header(function.file.path)
    return is_exported and function.program.unit.is_relocatable and is_used_elsewhere(function)


def _context(survey: Survey, function: Function, timed: bool) -> Context:
    reaching = (kernel for kernel in survey.kernels if function in kernel.functions)
    measurements = tuple(m for kernel in reaching for m in kernel.before)
    return Context(survey.program.project.settings, survey.targets, measurements, timed)
