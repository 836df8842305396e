"""Times variants of a built CUDA program's kernels, by the replay of `regfix tune`.

Run it in the program's folder, on a machine with an NVIDIA GPU. It adds the program to the tables
that verdicts.py reads. No source is changed.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import timings

from regfix.engine.candidates import Inspector
from regfix.engine.report import as_they_stand
from regfix.engine.results import Outcome
from regfix.engine.scope import Scope
from regfix.engine.suggest import suggest
from regfix.engine.suggest.unit_search import inspect_kernels
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.occupancy import launchable_threads
from regfix.plan.parse import parse_diff
from regfix.plan.patch import Patch
from regfix.project.config import load_settings
from regfix.project.project import Project
from regfix.project.settings import Effort
from regfix.replay.program import NotReplayableError, Program
from regfix.replay.replayer import Setup
from regfix.replay.trace import Launch
from regfix.replay.vendor import code_of
from regfix.search.candidate import fixes_of
from regfix.search.explore import explore
from regfix.search.kernel import Kernel
from regfix.search.proposals import Proposer
from regfix.search.results import Entry, Permission, Results, distinct
from regfix.search.trials import Trials, code_bytes
from regfix.tuning.binary import Binary
from regfix.tuning.card import BACKENDS, target_here
from regfix.tuning.finals import Finals, together
from regfix.tuning.hot_spots import HotSpots
from regfix.tuning.replays import Replays
from regfix.tuning.results import code_after
from regfix.tuning.sampling import samples_of, total_seconds

_MOST_KERNELS, _MOST_INSTANTIATIONS, _LEAST_SHARE = 4, 2, 0.02
# Of what only `tune` tries: how many variants of a kernel, and how much machine code in all.
_MOST_OTHERS, _OTHERS_BYTES = 20, 400_000
# Of the card's time: for one program, and for one variant within the fewest and the most runs.
_PROGRAM_SECONDS, _VARIANT_SECONDS, _RUNS = 1.5, 0.003, (2, 6)
# Of a kernel that takes longer than that. The first is the one that `suggest` would apply.
_FEWEST_TIMED = 2
_TOLERANCE, _COMMAND_SECONDS = 1e-4, 600


@dataclass(frozen=True)
class Subject:
    """One compiled kernel, as `suggest` sees it with no GPU."""

    kernel: Kernel
    launch: Launch
    # Of the time of all the program's kernels.
    share: float
    # Those that `suggest` measures, the likeliest to be applied first.
    searched: list[Entry]
    others: list[Entry]


@dataclass(frozen=True)
class Profiled:
    scope: Scope
    surveys: Sequence[Survey]
    replays: Replays
    workers: Workers
    compiler: str
    target: str


@contextmanager
def profiled(
    project: Project, paths: Sequence[Path], command: str, time_limit: float
) -> Iterator[Profiled]:
    scope, surveyor, workers = Scope(project, paths), Surveyor(project), Workers(1)
    target, toolbox = target_here(scope.units), surveyor.toolbox
    backend = BACKENDS[target.vendor]
    surveys, _ = surveyor.survey_all(scope.units, workers, Outcome())
    with tempfile.TemporaryDirectory(prefix="regfix-") as name:
        folder = Path(name).resolve()
        injection = backend.injection(toolbox, scope.units[0], target, folder)
        program = Program(command, injection.environment, time_limit, folder)
        binary = Binary(program.trace(), surveys, backend, toolbox, target)
        replays = Replays(binary, Setup(program, folder, injection.helpers, _TOLERANCE))
        yield Profiled(
            scope, surveys, replays, workers, surveyor.compilers[target.name], target.name
        )


def subjects(run: Profiled) -> Iterator[Subject]:
    """The kernels that take most time. The run tells the search nothing of their launches."""
    binary = run.replays.binary
    ours = {symbol for symbols in binary.symbols_at.values() for symbol in symbols}
    seconds = {s: total_seconds(binary.launches[s]) for s in ours if not binary.is_ambiguous(s)}
    taken: Counter[object] = Counter()
    by_survey = defaultdict(dict)
    for symbol in sorted(seconds, key=lambda symbol: (-seconds[symbol], symbol)):
        samples = samples_of(binary.launches[symbol], 1)
        is_hot = samples and seconds[symbol] >= _LEAST_SHARE * sum(seconds.values())
        if not is_hot or taken.total() == _MOST_KERNELS:
            continue
        instance = binary.instance(symbol)
        if taken[instance.place] < _MOST_INSTANTIATIONS:
            taken[instance.place] += 1
            before = next(m for m in instance.kernel.before if m.resources is instance.resources)
            shared = before.resources.dynamic_shared_bytes
            loadable = replace(binary.original(instance), dynamic_shared_bytes=shared)
            kernel = replace(instance.kernel, before=(replace(before, resources=loadable),))
            survey = next(each for each in run.surveys if each.program.unit == instance.unit)
            by_survey[survey][kernel] = samples[0].launch, seconds[symbol] / binary.seconds
    for survey, kernels in by_survey.items():
        trials = Trials(survey.program, partial(binary.compile, survey.program.unit))
        searched = _searched(run.scope, survey, list(kernels), trials)
        others = _others(run.scope, survey, list(kernels), trials)
        for kernel, (launch, share) in kernels.items():
            yield Subject(kernel, launch, share, searched[kernel], others[kernel])


def _searched(
    scope: Scope, survey: Survey, kernels: Sequence[Kernel], trials: Trials
) -> dict[Kernel, list[Entry]]:
    inspector, default = Inspector(scope.project, scope.may_edit), Permission(False, False)
    candidates, _ = inspect_kernels(inspector, survey, kernels, for_timing=False)
    return {
        kernel: [*dict.fromkeys([*results.winners(default), *results.entries.values()])]
        for kernel, results in explore(candidates, trials, default).items()
    }


def _others(
    scope: Scope, survey: Survey, kernels: Sequence[Kernel], trials: Trials
) -> dict[Kernel, list[Entry]]:
    """The first moves of `tune`, so that the data have more kinds of variant."""
    inspector, read = Inspector(scope.project, scope.may_edit), scope.project.read
    candidates, _ = inspect_kernels(inspector, survey, kernels, for_timing=True, timed=True)
    results, wanted = {kernel: Results(kernel) for kernel in kernels}, []
    for kernel in kernels:
        moves = Proposer(results[kernel], candidates[kernel], Permission(True, True), read)
        cloned = (v for v in moves.opening(beyond=False) if v and trials.clones(kernel, v))
        count = min(_MOST_OTHERS, _OTHERS_BYTES // code_bytes(kernel.before) // len(kernels))
        wanted += [(kernel, variant) for variant in islice(cloned, count)]
    for (kernel, variant), pairs in trials.run(wanted).items():
        results[kernel].record(variant, pairs)
    return {kernel: list(results[kernel].entries.values()) for kernel in kernels}


def speed_ups(replays: Replays, wanted: Sequence[Subject]) -> dict[Entry, float]:
    """A variant has none if it does not launch, gives other results, or found no time."""
    found = {}
    with replays.setup.program.stopping_at([subject.launch for subject in wanted]):
        for subject in sorted(wanted, key=lambda subject: subject.launch.order):
            entries = [*subject.searched, *subject.others]
            sound = (e for e in entries if _may_launch(e, subject.launch))
            codes = [code_after(e.pairs) for e in distinct(sound, lambda e: code_after(e.pairs))]
            each = max((1 + _RUNS[0]) * subject.launch.seconds, 2 * _VARIANT_SECONDS)
            codes = codes[: max(int(_PROGRAM_SECONDS / len(wanted) / each), _FEWEST_TIMED)]
            if not codes:
                continue
            with suppress(NotReplayableError), replays.at(subject.launch) as stopwatch:
                stopwatch.race(list(filter(stopwatch.admit, codes)), _VARIANT_SECONDS, _RUNS)
                timed = stopwatch.speed_ups.keys() - stopwatch.faults.keys()
                for entry in entries:
                    if (code := code_after(entry.pairs)) in timed:
                        found[entry] = stopwatch.speed_ups[code]
    return found


def _may_launch(entry: Entry, launch: Launch) -> bool:
    return launchable_threads(entry.pairs[0][1].resources) >= launch.threads


def patch_speed_ups(run: Profiled, patches: Mapping[str, Patch]) -> dict[str, float]:
    """Of the sum of all the program's kernels, for each patch that changes one that ran."""
    binary = run.replays.binary
    spots = HotSpots(binary, as_they_stand(run.scope, run.surveys), Effort.NORMAL)
    samples = {place: [s for s in each if s.seconds] for place, each in spots.samples.items()}
    finals = Finals(run.replays, samples, run.workers).of(list(patches.values()))
    found = {}
    for name, kernels in zip(patches, finals, strict=True):
        if kernels:
            final = together(kernels.values())
            if problem := final.fault or final.obstacle:
                raise RegfixError(f"cannot time the patch {name}: {problem}")
            found[name] = final.speed_up(binary.seconds).ratio
    return found


def stored(subject: Subject, timed: Mapping[Entry, float]) -> timings.Kernel:
    """Each machine code once, under the plainest edits that give it."""
    (original,) = subject.kernel.before
    variants = {}
    for entry in filter(timed.__contains__, [*subject.searched, *subject.others]):
        fixes = fixes_of(entry.variant)
        edits = timings.Edits(
            lines=round(sum(candidate.size for candidate in entry.variant)),
            count=len(fixes),
            unsafe=sum(bool(fix.assumption) for fix in fixes),
            costly=sum(bool(fix.cost) for fix in fixes),
            saving_arithmetic=sum(fix.saves_arithmetic for fix in fixes),
            searched=entry in subject.searched,
        )
        if fixes and (code := code_after(entry.pairs)) != code_of(original.resources):
            variant = timings.Variant(entry.pairs[0][1], edits, timed[entry])
            variants.setdefault(code, []).append(variant)
    plainest = [min(same, key=lambda each: each.edits.plainness) for same in variants.values()]
    return timings.Kernel(original, subject.kernel.workload, subject.share, plainest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the program")
    parser.add_argument("flags", nargs="*", help="of its build, after --")
    parser.add_argument("--run", required=True, metavar="COMMAND")
    parser.add_argument("--set-aside", action="store_true", help="also time the real patch")
    parser.add_argument("--first-release", type=Path, metavar="DIFF", help="that release's patch")
    parser.add_argument("--into", type=Path, default=timings.FOLDER, metavar="FOLDER")
    options, here = parser.parse_intermixed_args(), Path.cwd()
    project = Project(here, replace(load_settings(here), flags=tuple(options.flags)))
    patches = {"default": suggest(project, [here]).patch} if options.set_aside else {}
    if options.first_release:
        patches["first"] = parse_diff(options.first_release.read_bytes(), here, project.read)
    with profiled(project, [here], options.run, _COMMAND_SECONDS) as run:
        whole = patch_speed_ups(run, patches)
        wanted = list(subjects(run))
        timed = speed_ups(run.replays, wanted)
    setup = run.replays.card, run.compiler, run.target
    patched = whole.get("default"), whole.get("first")
    kernels = [kernel for subject in wanted if (kernel := stored(subject, timed)).variants]
    program = timings.Program(options.name, options.set_aside, *setup, *patched, kernels)
    timings.append(options.into, program)


if __name__ == "__main__":
    main()
