"""Counts the pressured kernels of a folder of programs, and how many safe edits relieve.

Pressured: over 64 registers, or spilling, or using scratch (on NVIDIA, over 48 bytes).
Relieved: a step more occupancy with no more scratch or spills, or spills or scratch halved.
A template counts once for each target, and is relieved if half its pressured instances are.

Each folder in DIR is a project of its own. Its flags come from its compile_commands.json or
regfix.toml, or else from `make -n`. No file is changed. Exits with 1 if a confirmed patch makes
a kernel worse.
"""

import argparse
import shlex
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path

from regfix.engine.report import report
from regfix.engine.results import KernelResult, Outcome
from regfix.engine.suggest import suggest
from regfix.engine.suggest.review import review
from regfix.errors import RegfixError
from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Dialect, Vendor
from regfix.project.command import parse_command
from regfix.project.config import CONFIG_NAME, load_settings
from regfix.project.files import UNIT_SUFFIXES
from regfix.project.project import Project
from regfix.project.settings import Effort, Settings
from regfix.search.model import Pair
from regfix.search.verdict import Verdict

DEFAULT_ARCH = ("sm_90", "gfx90a", "pvc")
VENDORS = {Dialect.CUDA: Vendor.NVIDIA, Dialect.HIP: Vendor.AMD, Dialect.SYCL: Vendor.INTEL}


@dataclass(frozen=True)
class Pressured:
    program: str
    kernel: KernelResult
    instances: tuple[Measurement, ...]
    # Of the patch that relieves it, if one does.
    verdict: Verdict | None = None
    rules: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return self.instances[0].resources.target.name


@dataclass
class Tally:
    pressured: list[Pressured] = field(default_factory=list)
    worsened: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def is_pressured(measurement: Measurement) -> bool:
    resources = measurement.resources
    allowance = 48 if resources.target.vendor is Vendor.NVIDIA else 0
    registers = (resources.registers or 0) + resources.agprs
    return registers > 64 or resources.spill_bytes > 0 or resources.scratch_bytes > allowance


def memory(pair: Pair) -> list[tuple[float, float]]:
    """Spills, then scratch, before and after. Per lane, so a narrower SIMD width is no gain."""
    old, new = pair[0].resources, pair[1].resources
    return [(old.spill_per_lane, new.spill_per_lane), (old.scratch_per_lane, new.scratch_per_lane)]


def is_relieved(pair: Pair) -> bool:
    step = pair[1].occupancy.waves > pair[0].occupancy.waves
    halved = any(old > 0 and new <= old / 2 for old, new in memory(pair))
    return halved or (step and all(new <= old for old, new in memory(pair)))


def is_worsened(pair: Pair) -> bool:
    """On AMD, halving the spills may cost occupancy."""
    before, after = pair
    old_spills, new_spills = memory(pair)[0]
    is_amd = before.resources.target.vendor is Vendor.AMD
    excused = is_amd and old_spills > 0 and new_spills <= old_spills / 2
    slower = after.occupancy.waves < before.occupancy.waves and not excused
    return slower or any(new > max(old, 0) for old, new in memory(pair))


def pressured_kernels(program: str, outcome: Outcome) -> Iterator[Pressured]:
    for kernel in outcome.kernels:
        by_target = defaultdict(list)
        for measurement in filter(is_pressured, kernel.before):
            by_target[measurement.resources.target].append(measurement)
        for instances in by_target.values():
            yield with_relief(Pressured(program, kernel, tuple(instances)))


def with_relief(pressured: Pressured) -> Pressured:
    kernel = pressured.kernel
    trades = [offer for offer in kernel.offers if "--unsafe-fixes" not in offer.options]
    for patch in (kernel, *trades):
        pairs = zip(kernel.before, patch.after, strict=False)
        relieved = sum(pair[0] in pressured.instances and is_relieved(pair) for pair in pairs)
        if 2 * relieved >= len(pressured.instances):
            rules = tuple(sorted({change.rule for change in patch.changes}))
            return replace(pressured, verdict=patch.verdict, rules=rules)
    return pressured


def makefile_builds(folder: Path) -> dict[tuple[Dialect, tuple[str, ...]], list[Path]]:
    """The GPU sources that `make` would compile, by dialect and flags."""
    dry_run = subprocess.run(
        ["make", "-nBk"], cwd=folder, capture_output=True, errors="replace", timeout=60
    )
    builds = defaultdict(list)
    for line in dry_run.stdout.replace("\\\n", " ").splitlines():
        with suppress(ValueError, RegfixError):
            words = shlex.split(line)
            sources = [w for w in words if Path(w).suffix in UNIT_SUFFIXES and w[0] != "-"]
            kept = [w for w in words if w not in sources and not is_for_linking(w)]
            for source in sources:
                command = parse_command(kept, folder, folder / source)
                if command.dialect and (folder / source).is_file():
                    builds[command.dialect, command.flags].append((folder / source).resolve())
    return builds


def is_for_linking(word: str) -> bool:
    """Or an option whose Makefile variable was left empty, as in `--gcc-toolchain=`."""
    return word.endswith((".o", ".a", "=")) or word.startswith(("-L", "-Wl,"))


def builds_of(folder: Path, options: argparse.Namespace) -> Iterator[tuple[Settings, list[Path]]]:
    settings = replace(
        load_settings(folder),
        arch=tuple(options.arch or DEFAULT_ARCH),
        effort=options.effort,
        jobs=options.jobs,
        unsafe_fixes=False,
        accept_trades=False,
    )
    databases = [f for f in (folder, folder / "build") if (f / "compile_commands.json").is_file()]
    if databases or (folder / CONFIG_NAME).is_file() or not any(folder.glob("*[Mm]akefile")):
        build_path = settings.build_path or next(iter(databases), None)
        yield replace(settings, build_path=build_path), [folder]
        return
    for (dialect, flags), sources in makefile_builds(folder).items():
        arch = [name for name in settings.arch if parse_target(name).vendor is VENDORS[dialect]]
        if arch:
            yield replace(settings, arch=tuple(arch), flags=flags), sources


def measure(folder: Path, settings: Settings, paths: list[Path], tally: Tally) -> None:
    project = Project(folder, settings)
    outcome = report(project, paths)
    targets = set(outcome.compilers)
    if any(pressured_kernels(folder.name, outcome)):
        outcome = suggest(project, paths)
    # A header that is shared with another program is also measured for that one's target.
    tally.pressured += [p for p in pressured_kernels(folder.name, outcome) if p.target in targets]
    tally.errors += [f"{folder.name}: {error.splitlines()[0]}" for error in outcome.errors]
    if outcome.patch:
        tally.worsened += [
            f"{folder.name}: {kernel.name}: {figures(pair[0])} -> {figures(pair[1])}"
            for kernel in review(project, outcome.patch).kernels
            for pair in zip(kernel.before, kernel.after, strict=True)
            if is_worsened(pair)
        ]


def figures(measurement: Measurement) -> str:
    resources = measurement.resources
    registers = f"{resources.registers} registers, " if resources.registers else ""
    return (
        f"{registers}occupancy {measurement.occupancy.waves:g}, "
        f"{resources.spill_bytes} B spilled, {resources.scratch_bytes} B scratch"
    )


def describe(pressured: Pressured) -> str:
    heading = f"{pressured.program}: {pressured.kernel.name} on {pressured.target}"
    relief = f"{pressured.verdict} by {', '.join(pressured.rules)}" if pressured.verdict else ""
    notes = [figures(pressured.instances[0]), relief, pressured.kernel.skipped]
    return f"{heading}: {'; '.join(filter(None, notes))}"


def print_totals(tally: Tally) -> None:
    print_section("Could not be measured", tally.errors)
    print_section("Not relieved", [describe(p) for p in tally.pressured if not p.verdict])
    print_section("Made worse by a confirmed patch", tally.worsened)
    rules = Counter(rule for pressured in tally.pressured for rule in pressured.rules)
    print_section("Rules in relieving patches", [f"{n:4} {r}" for r, n in rules.most_common()])
    print(f"\n{'':8} pressured confirmed trade relieved")
    for target in [*sorted({pressured.target for pressured in tally.pressured}), "all"]:
        verdicts = Counter(p.verdict for p in tally.pressured if target in (p.target, "all"))
        confirmed, trade = verdicts[Verdict.CONFIRMED], verdicts[Verdict.TRADE]
        share = (confirmed + trade) / (verdicts.total() or 1)
        print(f"{target:8} {verdicts.total():9} {confirmed:9} {trade:5} {share:8.0%}")


def print_section(title: str, lines: Sequence[str]) -> None:
    print(f"\n{title}: {len(lines) or 'none'}", *lines, sep="\n  ")


def programs(options: argparse.Namespace) -> list[Path]:
    return [
        folder
        for folder in sorted(options.dir.resolve().iterdir())
        if folder.is_dir()
        and any(fnmatch(folder.name, glob) for glob in options.programs or ["[!.]*"])
        and not any(fnmatch(folder.name, glob) for glob in options.exclude)
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dir", type=Path, metavar="DIR")
    parser.add_argument("--programs", action="extend", nargs="+", metavar="GLOB")
    parser.add_argument("--exclude", action="extend", nargs="+", default=[], metavar="GLOB")
    parser.add_argument("--arch", action="append", help=f"default: {', '.join(DEFAULT_ARCH)}")
    parser.add_argument("--effort", type=Effort, choices=list(Effort), default=Effort.NORMAL)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if not options.dir.is_dir() or not programs(options):
        parser.error(f"{options.dir} holds no program folder that matches")
    return options


def main() -> int:
    options = parse_arguments()
    tally, start = Tally(), time.monotonic()
    for folder in programs(options):
        seen, began = len(tally.pressured), time.monotonic()
        try:
            for settings, paths in builds_of(folder, options):
                measure(folder, settings, paths, tally)
        except (RegfixError, subprocess.TimeoutExpired) as error:
            tally.errors.append(f"{folder.name}: {error}")
        for pressured in tally.pressured[seen:]:
            print(f"{time.monotonic() - began:5.0f} s  {describe(pressured)}", flush=True)
    print_totals(tally)
    print(f"\n{len(programs(options))} programs in {time.monotonic() - start:.0f} s")
    return 1 if tally.worsened else 0


if __name__ == "__main__":
    sys.exit(main())
