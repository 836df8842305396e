"""Gives advice its figures, by compiling edits that are not offered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from regfix.engine.candidates import Found
from regfix.fix import Fix
from regfix.gpu.occupancy import counted_registers
from regfix.gpu.resources import Measurement
from regfix.search.candidate import Candidate, Variant
from regfix.search.kernel import Kernel
from regfix.search.model import Pair, memory_cost, occupancy_value
from regfix.search.trials import Trials
from regfix.search.verdict import judge

# Of a kernel's what-ifs, how many may need a compile to themselves.
_MOST_UNCLONED, _MOST_BEHIND_LIBRARY = 2, 1


def with_figures(
    what_ifs: Mapping[Kernel, Sequence[Found]], patched: Mapping[Kernel, Kernel], trials: Trials
) -> dict[Kernel, list[Found]]:
    """Each rule's best, if that relieves the kernel, and by more than its patch does."""
    planned = {kernel: list(_affordable(kernel, what_ifs[kernel], trials)) for kernel in what_ifs}
    wanted = [(k, part) for k, own in planned.items() for _, parts in own for part in parts]
    figures = trials.run(wanted) if wanted else {}
    advice: dict[Kernel, list[Found]] = {}
    for kernel, own in planned.items():
        best: dict[str, tuple[float, Found]] = {}
        least = min(map(_ease, patched[kernel].before))
        for (rule, finding), parts in own:
            pairs = _worst([figures[kernel, part] for part in parts])
            judgement = judge(pairs, (), kernel.workload)
            ease = min((_ease(after) for _, after in pairs), default=0.0)
            if judgement.relieves and ease > best.get(rule.name, (least,))[0]:
                message = f"{finding.message} {_figures(pairs)}"
                best[rule.name] = ease, (rule, replace(finding, message=message, what_if=()))
        advice[kernel] = [found for _, found in best.values()]
    return advice


def _affordable(
    kernel: Kernel, what_ifs: Sequence[Found], trials: Trials
) -> Iterator[tuple[Found, list[Variant]]]:
    left = _MOST_BEHIND_LIBRARY if kernel.is_library_run else _MOST_UNCLONED
    # One that is made in place may reach other kernels, so this claim keeps it from theirs.
    unit = kernel.function.program.file(kernel.function.program.unit.path)
    claims = (unit.span(unit.root),)
    for rule, finding in what_ifs:
        fixes = (Fix("what if", edits, claims=claims) for edits in finding.what_if)
        parts = [
            frozenset([Candidate(rule.name, kernel.function, finding, fix, rank)])
            for rank, fix in enumerate(fixes)
        ]
        if (alone := sum(not trials.clones(kernel, part) for part in parts)) <= left:
            left -= alone
            yield (rule, finding), parts


def _worst(parts: Sequence[list[Pair] | None]) -> list[Pair]:
    """For each instantiation and target. Empty if a part does not compile."""
    if not all(parts):
        return []
    together = zip(*filter(None, parts), strict=True)
    return [
        min(pairs, key=lambda pair: (_ease(pair[1]), -_registers(pair[1]))) for pairs in together
    ]


def _ease(measurement: Measurement) -> float:
    return occupancy_value(measurement) - memory_cost(measurement)


def _registers(measurement: Measurement) -> int:
    return counted_registers(measurement.resources)


def _figures(pairs: Sequence[Pair]) -> str:
    old, new = max(pairs, key=lambda pair: _ease(pair[1]) - _ease(pair[0]))
    spills, scratch = (
        getattr(old.resources, name) != getattr(new.resources, name)
        for name in ("spill_bytes", "scratch_bytes")
    )
    before, after = (
        f"{_registers(each)} registers"
        + f", {each.resources.spill_bytes} B spilled" * spills
        + f", {each.resources.scratch_bytes} B of scratch" * scratch
        + f" and an occupancy of {each.occupancy.waves:g}"
        for each in (old, new)
    )
    return f"gives {after} on {old.resources.target.name}, in place of {before}"
