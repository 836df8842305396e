"""Measures one round's variants of all of a unit's kernels in as few compiles as will do."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from regfix.errors import CompileError
from regfix.gpu.resources import Measurement, Resources
from regfix.search.candidate import Variant, edits_of
from regfix.search.clones import blamed, can_clone, figures_of, view_with
from regfix.search.clones.copies import Clone
from regfix.search.kernel import Kernel
from regfix.search.model import Pair, memory_cost, occupancy_value
from regfix.semantic.program import Program
from regfix.source.edit import edited_texts
from regfix.system.pool import Pool

Trial = tuple[Kernel, Variant]
# None where the variant does not compile.
Figures = dict[Trial, list[Pair] | None]
# Compiles a view of the unit for every target.
Measure = Callable[[Mapping[Path, bytes]], Sequence[Resources]]

# Bytes of machine code in one compile. `suggest`'s batches, and so its results, ignore `--jobs`.
_BATCH_BYTES = 400_000
_WORTH_SPLITTING_BYTES = 40_000
_SAMPLED_INSTANTIATIONS = 2


def sample(kernel: Kernel) -> tuple[Measurement, ...]:
    """The instantiations under most pressure. The final patch is measured on all of them."""
    worst = sorted(kernel.before, key=lambda m: occupancy_value(m) - memory_cost(m))
    names = list(dict.fromkeys(m.resources.name for m in worst))[:_SAMPLED_INSTANTIATIONS]
    return tuple(m for m in kernel.before if m.resources.name in names)


def code_bytes(sampled: Sequence[Measurement]) -> int:
    """The size of one clone on one target, which is what compiling it costs."""
    sizes = [m.resources for m in sampled]
    return max(sum(r.code_bytes for r in sizes) // len({r.target for r in sizes}), 1000)


class Trials:
    def __init__(self, program: Program, measure: Measure, jobs: int | None = None) -> None:
        """With `jobs`, clones are spread over that many compiles."""
        self._jobs = jobs
        self._program = program
        self._measure = measure
        self._not_cloned: set[Kernel] = set()

    def clones(self, kernel: Kernel, variant: Variant = frozenset()) -> bool:
        """Whether the variant shares its compile, or needs one to itself."""
        return kernel not in self._not_cloned and can_clone(kernel, variant)

    def stop_cloning(self, kernel: Kernel) -> None:
        self._not_cloned.add(kernel)

    def run(self, trials: Sequence[Trial]) -> Figures:
        shared = {trial: self.clones(*trial) for trial in trials}
        clones = [Clone(*trial, sample(trial[0])) for trial in trials if shared[trial]]
        alone = [trial for trial in trials if not shared[trial]]
        jobs = [partial(self._run_clones, batch) for batch in _batches(clones, self._jobs)]
        jobs += [partial(self._run_in_place, lane) for lane in self._lanes(alone)]
        figures: Figures = dict.fromkeys(trials)
        with Pool(max(len(jobs), 1)) as pool:
            for done in [pool.submit(job) for job in jobs]:
                figures.update(done.result())
        return figures

    def _run_clones(self, clones: Sequence[Clone]) -> Figures:
        try:
            compiled = self._measure(view_with(self._program, clones)) if clones else []
        except CompileError as error:
            if faulty := blamed(str(error)):
                return self._run_clones([c for n, c in enumerate(clones) if n not in faulty])
            return self._run_halves(clones)
        trials = ((clone.kernel, clone.variant) for clone in clones)
        return dict(zip(trials, figures_of(clones, compiled), strict=True))

    def _run_halves(self, clones: Sequence[Clone]) -> Figures:
        if len(clones) == 1:
            return {}
        try:
            self._measure(view_with(self._program, []))
        except CompileError:
            return {}
        half = len(clones) // 2
        return self._run_clones(clones[:half]) | self._run_clones(clones[half:])

    def _lanes(self, trials: Sequence[Trial]) -> list[list[Trial]]:
        """Groups of variants to make in place together, as none reaches another's edits."""
        lanes: list[list[Trial]] = []
        for trial in trials:
            free = (lane for lane in lanes if not any(_meet(trial, other) for other in lane))
            if lane := next(free, None):
                lane.append(trial)
            else:
                lanes.append([trial])
        return lanes

    def _run_in_place(self, lane: Sequence[Trial]) -> Figures:
        edits = (edit for _, variant in lane for edit in edits_of(variant))
        try:
            compiled = self._measure(edited_texts(edits, self._program.project.read))
        except CompileError:
            half = len(lane) // 2
            return self._run_in_place(lane[:half]) | self._run_in_place(lane[half:]) if half else {}
        return {trial: trial[0].paired(compiled, sample(trial[0])) for trial in lane}


def _meet(first: Trial, second: Trial) -> bool:
    def touches(trial: Trial, kernel: Kernel) -> bool:
        return any(candidate.function in kernel.functions for candidate in trial[1])

    if first[0] is second[0] or touches(first, second[0]) or touches(second, first[0]):
        return True
    # As two kernels' edits to the policy that they share do.
    return any(one.clashes(other) for one in first[1] for other in second[1])


def _batches(clones: Sequence[Clone], jobs: int | None) -> list[Sequence[Clone]]:
    # Each compile more would read the library again, which takes longer than the clones.
    if not jobs and any(clone.kernel.is_library_run for clone in clones):
        return [clones]
    total = sum(code_bytes(clone.sample) for clone in clones)
    count = 1 if total < _WORTH_SPLITTING_BYTES else 2 * (1 + total // (2 * _BATCH_BYTES))
    count = max(count, min(jobs or 0, total // _WORTH_SPLITTING_BYTES))
    return [clones[start::count] for start in range(min(count, len(clones)))]
