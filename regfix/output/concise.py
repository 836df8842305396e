"""One line for each thing, starting `file:line:` as editors and grep expect."""

from collections.abc import Iterator

from regfix.engine.results import Change, KernelResult, Outcome
from regfix.gpu.resources import Measurement
from regfix.output import timings, words
from regfix.project.files import display


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    if outcome.profile:
        yield timings.heading(outcome.profile)
        yield from ("{3}: {0}, {1}, {2}".format(*row) for row in timings.rows(outcome.profile))
    for kernel in outcome.kernels:
        where = f"{display(kernel.path)}:{kernel.line}: "
        verdict = f" [{kernel.verdict}]" if kernel.verdict else ""
        for line in _figures(kernel, kernel.after):
            yield where + line + verdict
        if kernel.skipped or not kernel.before:
            yield f"{where}{kernel.name}: {kernel.skipped or 'not measured'}{verdict}"
        yield from (f"{where}{kernel.name}: {line}" for line in timings.kernel_lines(kernel.timing))
        if kernel.reason:
            yield f"{where}{kernel.name}: {kernel.reason}"
        if kernel.cost:
            yield f"{where}{kernel.name}: cost: {kernel.cost}"
        for change in kernel.changes:
            summary = change.summary + _assumptions(change)
            yield f"{display(change.path)}:{change.line}: {change.rule}: {summary}"
        for offer in kernel.offers:
            terms = f" [{offer.verdict} with {' '.join(offer.options)}]"
            lines = _figures(kernel, offer.after) if offer.after else [kernel.name]
            yield from (where + line + terms + _assumptions(*offer.changes) for line in lines)
            if offer.reason:
                yield f"{where}{kernel.name}: {offer.reason}{terms}"
            if offer.speed_up:
                yield where + words.speed_up(offer.speed_up, kernel.name) + terms
        for advice in kernel.advice:
            yield f"{display(advice.path)}:{advice.line}: {advice.rule}: {advice.message}"
    yield from proof_lines(outcome)


def proof_lines(outcome: Outcome) -> Iterator[str]:
    """What the time limit left, and what replay, `--test` and `--bench` found."""
    for each in outcome.unreached:
        where = f"{each.line}: {each.kernel}" if each.kernel else "1"
        yield f"{display(each.path)}:{where}: {each.state} [--time-limit]"
    for dropped in outcome.dropped:
        for change in dropped.changes:
            summary = f"{change.summary} [dropped: {dropped.cause}]"
            yield f"{display(change.path)}:{change.line}: {change.rule}: {summary}"
    yield from filter(None, [timings.overall(outcome)])
    if outcome.speed_up:
        yield words.speed_up(outcome.speed_up)


def _figures(kernel: KernelResult, after: tuple[Measurement, ...]) -> Iterator[str]:
    for old, new in words.pairs(kernel.before, after):
        text = ", ".join(figure.text("->") for figure in words.figures(old, new))
        remarks = words.limit(new or old), words.scratch_use(kernel, (new or old).resources)
        name = f"{words.instance_name(kernel, old)} on {old.resources.target.name}"
        yield "; ".join(filter(None, [f"{name}: {text}", *remarks]))


def _assumptions(*changes: Change) -> str:
    assumed = words.folded(change.assumption for change in changes if change.assumption)
    return f" (assumes: {'; '.join(assumed)})" if assumed else ""
