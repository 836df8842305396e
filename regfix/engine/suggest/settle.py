"""Joins the kernels' winning variants into one patch that the real compile bears out."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from regfix.engine.describe import patch_of
from regfix.engine.suggest.build_check import BuildCheck, Fault
from regfix.engine.suggest.remeasure import Remeasured, remeasure
from regfix.engine.survey import Surveyor
from regfix.engine.workers import Workers
from regfix.search.candidate import Candidate, Read, compatible, edits_of, fixes_of, in_order
from regfix.search.kernel import Kernel
from regfix.search.results import Entry, Permission
from regfix.search.verdict import Judgement, Workload, judge
from regfix.source.edit import Span
from regfix.system.pool import Pool

# A kernel whose best few variants all fail the real compile is left as it is.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Settled:
    # Each kernel's own variant, by its place.
    chosen: dict[Span, Entry]
    candidates: list[Candidate]
    measured: Remeasured
    # What the user's build would not take.
    refused: Mapping[Candidate, Fault]

    def reaching(self, place: Span) -> list[Candidate]:
        """The candidates in a kernel or in what it calls, whichever kernel they were chosen for."""
        kernels = self.measured.kernels.get(place, ())
        reached = {function.span for kernel in kernels for function in kernel.functions}
        return [candidate for candidate in self.candidates if candidate.function.span in reached]

    def editing(self, paths: set[Path]) -> set[Span]:
        """The kernels whose variants edit any of these files."""
        return {
            place
            for place, entry in self.chosen.items()
            if any(edit.span.path in paths for edit in edits_of(entry.variant))
        }

    def judgement(self, place: Span) -> Judgement:
        workload = self.measured.kernels[place][0].workload
        return judge(self.measured.pairs[place], fixes_of(self.reaching(place)), workload)


def settle(
    surveyor: Surveyor,
    workers: Workers,
    ranked: Mapping[Kernel, Iterable[Entry]],
    permission: Permission,
    check: BuildCheck | None = None,
) -> Settled:
    queues = {k.function.span: deque(islice(entries, _ATTEMPTS)) for k, entries in ranked.items()}
    units = [kernel.function.program.unit for kernel in ranked]
    refused: dict[Candidate, Fault] = {}
    attempt = 0
    while True:
        chosen, candidates = _combine(queues, surveyor.project.read)
        patch = patch_of(surveyor.project, edits_of(candidates))
        with Pool(1) as pool:
            # The first patch nearly always stands, so its build need not wait for its figures.
            if check and not attempt:
                pool.submit(check.fault, patch, units)
            measured = remeasure(surveyor, workers, patch, units)
        settled, attempt = Settled(chosen, candidates, measured, refused), attempt + 1
        culprits = _culprits(settled, permission)
        is_last = not culprits or measured.broken
        if faulty := check.at_fault(candidates, units) if check and is_last else None:
            refused |= faulty
            queues = {place: _without(queue, faulty) for place, queue in queues.items()}
        elif culprits:
            for place in culprits:
                queues[place].remove(chosen[place])
        else:
            return settled


def _without(queue: Iterable[Entry], faulty: Iterable[Candidate]) -> deque[Entry]:
    """The variants that are whole come first, since what is left of the others may not help."""
    edits = {candidate.fix.edits for candidate in faulty}
    whole, cut = list[Entry](), list[Entry]()
    for entry in queue:
        rest = frozenset(each for each in entry.variant if each.fix.edits not in edits)
        if rest == entry.variant:
            whole.append(entry)
        elif rest:
            cut.append(replace(entry, variant=rest))
    return deque([*whole, *cut])


def _combine(
    queues: Mapping[Span, Sequence[Entry]], read: Read
) -> tuple[dict[Span, Entry], list[Candidate]]:
    """Kernels that share a helper may want different edits of it; the larger gain goes first."""
    chosen: dict[Span, Entry] = {}
    taken: dict[object, Candidate] = {}
    waiting = [place for place in queues if queues[place]]
    for place in sorted(waiting, key=lambda place: (-queues[place][0].judgement.gain, place)):
        for entry in queues[place]:
            new = {c.fix.edits: c for c in in_order(entry.variant) if c.fix.edits not in taken}
            files = {candidate.function.file.path for candidate in new.values()}
            near = [c for c in taken.values() if c.function.file.path in files]
            if len(compatible([*near, *new.values()], read)) == len(near) + len(new):
                chosen[place] = entry
                taken.update(new.items())
                break
    return chosen, list(taken.values())


def _culprits(settled: Settled, permission: Permission) -> set[Span]:
    """The kernels whose variants have to give way."""
    chosen, measured = settled.chosen, settled.measured
    culprits = {place for place in chosen if not measured.pairs.get(place)}
    strays = measured.stray_pairs
    harmed = [unit for unit in strays if judge(strays[unit], (), Workload()).harms]
    for unit in (*measured.broken, *harmed):
        culprits |= settled.editing({unit.path, *unit.headers})
    for place in measured.kernels:
        judgement = settled.judgement(place)
        if permission.admits(judgement.verdict) or not (judgement.harms or place in chosen):
            continue
        own = {c.fix.edits for c in chosen[place].variant} if place in chosen else set()
        foreign = {c.fix.edits for c in settled.reaching(place)} - own
        others = {p for p, e in chosen.items() if any(c.fix.edits in foreign for c in e.variant)}
        if place in chosen and not (judgement.harms and others):
            culprits.add(place)
        else:
            # An edit can reach a kernel in ways that no name shows, as through an operator.
            paths = {path for k in measured.kernels[place] for path in k.function.program.paths}
            culprits |= others or settled.editing(paths)
    return culprits
