"""Judges the verdict "confirmed" by stored timings, with no GPU. Exits with 1 if a goal is missed.

The goals are for the programs that were set aside, and are checked twice: for the real patches that
`regfix suggest` made when the timings were taken, and for the variants that today's model and
ranking choose among those that were timed.
"""

import argparse
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import timings

from regfix.fix import Fix
from regfix.search.kernel import pair
from regfix.search.results import Entry, Permission, ranked
from regfix.search.verdict import Verdict, judge

FEWEST_VARIANTS, FEWEST_PROGRAMS = 3000, 100
NO_LOSS, WORST, GAIN = 0.97, 0.90, 1.03
LEAST_WITHOUT_LOSS, LEAST_GAINING, LEAST_KEPT = 0.95, 0.5, 0.8
DEFAULT = Permission(unsafe=False, trades=False)


@dataclass(frozen=True, eq=False)
class StoredCandidate:
    """As much of a candidate as the ranking reads."""

    fix: Fix
    size: float
    order: int


def entry_of(kernel: timings.Kernel, variant: timings.Variant) -> Entry:
    edits, candidates = variant.edits, []
    for at in range(edits.count):
        assumption, cost = "unsafe" * (at < edits.unsafe), "costly" * (at < edits.costly)
        saves = at < edits.saving_arithmetic
        fix = Fix("", (), assumption or None, cost=cost or None, saves_arithmetic=saves)
        candidates.append(StoredCandidate(fix, edits.lines / edits.count, at))
    pairs = [pair(kernel.original, variant.measurement.resources)]
    judgement = judge(pairs, [each.fix for each in candidates], kernel.workload)
    return Entry(frozenset(candidates), pairs, judgement)


def chosen_speed_up(kernel: timings.Kernel) -> float | None:
    """That of the variant which `regfix apply` would make."""
    speed_ups = {}
    for variant in kernel.variants:
        edits = variant.edits
        is_tried = kernel.original.is_pressured or edits.saving_arithmetic == edits.count
        if edits.searched and is_tried:
            entry = entry_of(kernel, variant)
            if DEFAULT.admits(entry.judgement.verdict) and DEFAULT.allows(entry.variant):
                speed_ups[entry] = variant.speed_up
    return next(map(speed_ups.get, ranked(speed_ups, relief_first=False)), None)


def chosen_speed_ups(programs: Sequence[timings.Program]) -> dict[str, float]:
    """Of the sum of each program's kernels."""
    found = {}
    for program in programs:
        chosen = [(kernel.share, chosen_speed_up(kernel)) for kernel in program.kernels]
        if saved := [share * (1 - 1 / speed_up) for share, speed_up in chosen if speed_up]:
            found[program.name] = 1 / (1 - sum(saved))
    return found


def gain(speed_ups: Mapping[str, float]) -> float:
    return sum(math.log(each) for each in speed_ups.values() if each > GAIN)


def goals(speed_ups: Mapping[str, float], first_release: float) -> Iterator[tuple[str, bool]]:
    each = list(speed_ups.values())
    if not each:
        yield "no patch", False
        return
    safe, gaining = sum(s >= NO_LOSS for s in each), sum(s > GAIN for s in each)
    kept = gain(speed_ups) / first_release
    yield f"{safe} of {len(each)} at {NO_LOSS} or better", safe >= LEAST_WITHOUT_LOSS * len(each)
    yield f"the slowest at {min(each):.3f}", min(each) >= WORST
    yield f"{gaining} of {len(each)} above {GAIN}", gaining >= LEAST_GAINING * len(each)
    yield f"{kept:.0%} of the first release's gain", kept >= LEAST_KEPT


def print_patches(columns: Mapping[str, Mapping[str, float]]) -> None:
    print(f"\n{'Set aside':32}" + "".join(f"{title:>16}" for title in columns))
    for name in sorted({name for column in columns.values() for name in column}):
        cells = (f"{each[name]:.3f}" if name in each else "-" for each in columns.values())
        print(f"{name:32}" + "".join(f"{cell:>16}" for cell in cells))


def print_verdicts(title: str, programs: Sequence[timings.Program]) -> None:
    """Of every variant, whether or not the search would come to it."""
    print(f"\n{title:12} variants  kernels  <{WORST:.2f}  <{NO_LOSS}  >{GAIN}   mean")
    judged = [
        (entry_of(kernel, variant).judgement.verdict, id(kernel), variant.speed_up)
        for program in programs
        for kernel in program.kernels
        for variant in kernel.variants
    ]
    for verdict in (Verdict.CONFIRMED, Verdict.TRADE, Verdict.REJECTED):
        if own := [(kernel, speed_up) for each, kernel, speed_up in judged if each is verdict]:
            kernels, times = zip(*own, strict=True)
            counts = [sum(t < WORST for t in times), sum(t < NO_LOSS for t in times)]
            shares = (f"{n / len(own):6.0%}" for n in (*counts, sum(t > GAIN for t in times)))
            mean = f"{geometric_mean(times):6.2f}"
            print(f"{verdict:12} {len(own):8} {len(set(kernels)):8}", *shares, mean)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=timings.FOLDER)
    programs = timings.read(parser.parse_args().folder)
    aside = [program for program in programs if program.set_aside]
    timed = [n for p in programs if (n := sum(len(kernel.variants) for kernel in p.kernels))]
    setups = sorted({f"{program.card}, {program.compiler}" for program in programs})
    size = f"{sum(timed)} variants of {len(timed)} programs, on {'; '.join(setups)}"
    checks = [(size, sum(timed) >= FEWEST_VARIANTS and len(timed) >= FEWEST_PROGRAMS)]
    print_verdicts("Fitted", [program for program in programs if not program.set_aside])
    print_verdicts("Set aside", aside)
    first = {program.name: program.first_release for program in aside if program.first_release}
    views = {
        "as timed": {program.name: program.default for program in aside if program.default},
        "today's choice": chosen_speed_ups(aside),
    }
    print_patches({"first release": first, **views})
    for view, speed_ups in views.items():
        checks += [(f"{view}: {text}", is_met) for text, is_met in goals(speed_ups, gain(first))]
    print("", *(f"{'ok' if is_met else 'MISSED':8}{text}" for text, is_met in checks), sep="\n")
    return 0 if all(is_met for _, is_met in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
