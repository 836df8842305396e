"""Gives advice its figures, by compiling an edit that is not offered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from regfix.engine.results import Advice
from regfix.errors import CompileError
from regfix.gpu.occupancy import counted_registers
from regfix.search.kernel import Kernel
from regfix.search.model import Pair
from regfix.search.trials import Measure
from regfix.search.verdict import judge
from regfix.source.edit import edited_texts


def with_figures(kernel: Kernel, advice: Sequence[Advice], measure: Measure) -> Iterator[Advice]:
    """Advice with a what-if is kept only if that relieves the kernel."""
    for each in advice:
        if not each.what_if:
            yield each
            continue
        try:
            view = edited_texts(each.what_if, kernel.function.program.project.read)
            pairs = kernel.paired(measure(view))
        except CompileError:
            continue
        if pairs and judge(pairs, (), kernel.workload).relieves:
            figures = _figures(max(pairs, key=lambda pair: pair[0].severity))
            yield replace(each, message=f"{each.message} {figures}", what_if=())


def _figures(pair: Pair) -> str:
    before, after = (
        f"{counted_registers(each.resources)} registers, {each.resources.spill_bytes} B spilled "
        f"and an occupancy of {each.occupancy.waves:g}"
        for each in pair
    )
    return f"gives {after} on {pair[0].resources.target.name}, in place of {before}"
