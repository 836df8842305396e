"""Joins the kernels' winning variants into one patch that the real compile bears out."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from regfix.engine.describe import changes_of, patch_of
from regfix.engine.results import Dropped
from regfix.engine.suggest.build_check import BuildCheck, Fault
from regfix.engine.suggest.remeasure import Remeasured, remeasure
from regfix.engine.survey import Surveyor
from regfix.engine.workers import Workers
from regfix.project.files import display
from regfix.search.candidate import Candidate, Read, compatible, edits_of, fixes_of, in_order
from regfix.search.kernel import Kernel
from regfix.search.model import Workload
from regfix.search.results import Entry, Permission
from regfix.search.verdict import Judgement, judge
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

    def affecting(self, place: Span) -> set[Span]:
        """The other kernels whose variants change this one."""
        chosen = self.chosen
        own = {c.fix.edits for c in chosen[place].variant} if place in chosen else set()
        foreign = {c.fix.edits for c in self.reaching(place)} - own
        return {p for p, e in chosen.items() if any(c.fix.edits in foreign for c in e.variant)}

    def to_blame(self, place: Span, *, is_harmed: bool) -> set[Span]:
        """The kernels whose variants have to give way, as this one has not come out well."""
        others = self.affecting(place)
        if place in self.chosen and not (is_harmed and others):
            return {place}
        # An edit can reach a kernel in ways that no name shows, as through an operator.
        paths = {path for k in self.measured.kernels[place] for path in k.function.program.paths}
        return others or self.editing(paths)

    def breaking(self) -> set[Span]:
        """The kernels whose variants do not compile, or harm a kernel that is not the user's."""
        measured, strays = self.measured, self.measured.stray_pairs
        culprits = {place for place in self.chosen if not measured.pairs.get(place)}
        harmed = [unit for unit in strays if judge(strays[unit], (), Workload()).harms]
        for unit in (*measured.broken, *harmed):
            culprits |= self.editing({unit.path, *unit.headers})
        return culprits

    def dropped(self) -> list[Dropped]:
        return [
            Dropped(changes_of(c for c in self.refused if self.refused[c] == fault), fault.text)
            for fault in dict.fromkeys(self.refused.values())
        ]

    def notes(self) -> list[str]:
        return [
            f"{display(unit.path)} includes an edited file, but could not be measured"
            for unit in self.measured.unchecked
        ]

    def judgement(self, place: Span) -> Judgement:
        workload = self.measured.kernels[place][0].workload
        return judge(self.measured.pairs[place], fixes_of(self.reaching(place)), workload)


def settle(
    surveyor: Surveyor,
    workers: Workers,
    ranked: Mapping[Kernel, Iterable[Entry]],
    find_culprits: Callable[[Settled], set[Span]],
    check: BuildCheck | None = None,
    *,
    is_applied: bool = True,
) -> Settled:
    """`find_culprits` names the kernels whose variants have to give way."""
    queues = {k.function.span: deque(islice(entries, _ATTEMPTS)) for k, entries in ranked.items()}
    units = [kernel.function.program.unit for kernel in ranked]
    refused: dict[Candidate, Fault] = {}
    is_whole = is_applied or not all(kernel.is_library_run for kernel in ranked)
    attempt = 0
    while True:
        chosen, candidates = _combine(queues, surveyor.project.read)
        patch = patch_of(surveyor.project, edits_of(candidates))
        with Pool(1) as pool:
            # The first patch nearly always stands, so its build need not wait for its figures.
            if check and not attempt:
                pool.submit(check.fault, patch, units)
            measured = remeasure(surveyor, workers, patch, units, is_whole=is_whole)
        settled, attempt = Settled(chosen, candidates, measured, refused), attempt + 1
        culprits = find_culprits(settled)
        is_last = not culprits or measured.broken
        if faulty := check.at_fault(candidates, units) if check and is_last else None:
            refused |= faulty
            queues = {place: _without(queue, faulty) for place, queue in queues.items()}
        elif culprits:
            for place in culprits:
                queues[place].remove(chosen[place])
        else:
            return settled


def _without(queue: Sequence[Entry], faulty: Iterable[Candidate]) -> deque[Entry]:
    """The variants that are whole come first, since what is left of the others may not help."""
    edits = {candidate.fix.edits for candidate in faulty}
    left = (entry.without(lambda each: each.fix.edits in edits) for entry in queue)
    return deque(sorted((each for each in left if each.variant), key=lambda e: e not in queue))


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
            files = {edit.span.path for edit in edits_of(new.values())}
            near = [c for c in taken.values() if any(e.span.path in files for e in c.fix.edits)]
            if len(compatible([*near, *new.values()], read)) == len(near) + len(new):
                chosen[place] = entry
                taken.update(new.items())
                break
    return chosen, list(taken.values())


def by_figures(permission: Permission, settled: Settled) -> set[Span]:
    culprits = settled.breaking()
    for place in settled.measured.kernels:
        judgement = settled.judgement(place)
        if not permission.admits(judgement.verdict) and (
            judgement.harms or place in settled.chosen
        ):
            culprits |= settled.to_blame(place, is_harmed=judgement.harms)
    return culprits
