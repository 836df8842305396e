"""What the server writes for people: titles, lenses, messages and hovers."""

import re
from collections.abc import Iterator, Sequence

from regfix.engine.results import Change, Outcome
from regfix.gpu.resources import Measurement
from regfix.output import words
from regfix.output.screen import one_line
from regfix.toolchains.signature import parse_signature

_LONGEST_ERROR = 160
_MOST_HOVERED = 12
_MOST_GAINS = 3


def fix_title(change: Change) -> str:
    title = change.summary[:1].upper() + change.summary[1:]
    assumed = f" (unsafe, assumes: {change.assumption})" if change.assumption else ""
    return one_line(title + assumed)


def lens(measurements: Sequence[Measurement]) -> str:
    """Such as `104 VGPRs, 4 of 8 waves; 8 fewer gives 5`, for each target."""
    by_target: dict[str, list[Measurement]] = {}
    for measurement in measurements:
        by_target.setdefault(measurement.resources.target.name, []).append(measurement)
    parts = []
    for target, instances in by_target.items():
        worst = max(instances, key=lambda m: m.severity)
        step, limit = words.next_step(worst), words.limit(worst)
        parts.append(
            f"{target}: " * (len(by_target) > 1)
            + _main_figures(worst)
            + (f"; {step or limit}" if limit else "")
            + f" (worst of {len(instances)})" * (len(instances) > 1)
        )
    return " | ".join(parts)


def first_error(outcome: Outcome) -> str:
    """A compile error's first line only says that there is one."""
    heading, *details = outcome.errors[0].splitlines()
    line = next(iter(details), heading)
    return one_line(line[max(line.find("error"), 0) :])[:_LONGEST_ERROR]


def gains(outcome: Outcome) -> str:
    found = list(dict.fromkeys(_gains(outcome)))
    rest = [f"and {len(found) - _MOST_GAINS} more"] if len(found) > _MOST_GAINS else []
    return "; ".join(found[:_MOST_GAINS] + rest)


def offer(outcome: Outcome) -> str:
    changes = [change for kernel in outcome.kernels for change in kernel.changes]
    rules = ", ".join(dict.fromkeys(change.rule for change in changes))
    compilers = " and ".join(dict.fromkeys(outcome.compilers.values()))
    sentences = [
        gains(outcome),
        f"{words.count(len(changes), 'edit')} ({rules})"
        + f", measured with {compilers}" * any(kernel.after for kernel in outcome.kernels),
        *(f"Verdict: {kernel.reason}" for kernel in outcome.kernels if kernel.reason),
        *(f"Cost: {kernel.cost}" for kernel in outcome.kernels if kernel.cost),
        *(f"Assumes: {change.assumption}" for change in changes if change.assumption),
        *(f"Note: {change.caveat}" for change in changes if change.caveat),
    ]
    return " ".join(f"{sentence.rstrip('.')}." for sentence in dict.fromkeys(sentences))


def nothing_found(kernel: str, outcome: Outcome) -> str:
    if skipped := next((each.skipped for each in outcome.kernels if each.skipped), None):
        return f"{kernel} was not analysed: {skipped}"
    if not any(each.before for each in outcome.kernels):
        return " ".join([f"{kernel} could not be measured.", *outcome.notes])
    offers = [offer for each in outcome.kernels for offer in each.offers]
    keys = sorted({option.removeprefix("--") for offer in offers for option in offer.options})
    more = f" With {' or '.join(keys)} set in regfix.toml there is one." if keys else ""
    return f"found no edit that helps {kernel}.{more}"


def kernel_hover(measurements: Sequence[Measurement], outcome: Outcome, *, edited: bool) -> str:
    by_name: dict[str, list[str]] = {}
    for measurement in sorted(measurements, key=lambda m: m.severity, reverse=True)[:_MOST_HOVERED]:
        target = measurement.resources.target.name
        figures = ", ".join(figure.text() for figure in words.figures(measurement))
        blocks = measurement.block_size and f"at {measurement.block_size} threads a block"
        facts = "; ".join(filter(None, [figures, words.limit(measurement), blocks or None]))
        line = f"- {target} ({_escaped(outcome.compilers[target])}): {facts}"
        signature = parse_signature(measurement.resources.name)
        by_name.setdefault(signature.name + signature.template_arguments, []).append(line)
    parts = ["\n".join([f"**{_escaped(name)}**", "", *lines]) for name, lines in by_name.items()]
    if len(measurements) > _MOST_HOVERED:
        parts.append(f"`regfix report` shows all {len(measurements)}.")
    if parts and edited:
        parts.append("*Measured before your edits; saving measures again.*")
    return "\n\n".join(parts)


def _gains(outcome: Outcome) -> Iterator[str]:
    for kernel in outcome.kernels:
        if kernel.verdict and not kernel.after:
            yield f"{kernel.name} (unmeasured)"
        for before, after in zip(kernel.before, kernel.after, strict=False):
            figures = words.figures(before, after)
            changed = ", ".join(figure.text() for figure in figures if figure.gain) or "no change"
            name = words.instance_name(kernel, before)
            yield f"{name} on {before.resources.target.name}: {changed}"


def _main_figures(measurement: Measurement) -> str:
    """Without those that neither cost nor gain by themselves, such as SGPRs."""
    figures = words.figures(measurement)
    uncounted = measurement.resources.registers is None
    return ", ".join(figure.text() for figure in figures if figure.sense or uncounted)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#|~]", r"\\\g<0>", one_line(text))
