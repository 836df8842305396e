"""What changed since the baseline: for a terminal, a pull request or a program."""

import re
from collections.abc import Iterator
from dataclasses import asdict

from regfix.baseline.gate import Comparison, Difference
from regfix.gpu.architectures import parse_target
from regfix.output import words
from regfix.output.data import Record
from regfix.output.screen import Screen, one_line

# GitHub refuses a comment of over 65,536 characters.
_MOST_ROWS = 200
_LONGEST_NAME = 120


def show_comparison(screen: Screen, comparison: Comparison) -> None:
    for difference in comparison.differences:
        entry = difference.entry
        status = (_status(difference), "bold red" if difference.failure else "dim")
        name = words.short_name(entry.name)
        screen.line((entry.file, "cyan"), "  ", (name, "bold"), "  ", status)
        screen.phrases(_phrases(difference, "→"), f"{entry.target}  ", indent=2)
    screen.gap()
    screen.paragraph(_summary(comparison))


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    for difference in comparison.differences:
        entry, figures = difference.entry, ", ".join(_phrases(difference, "->"))
        name = words.short_name(entry.name)
        yield f"{entry.file}: {name} on {entry.target}: {figures} [{_status(difference)}]"


def comparison_markdown(comparison: Comparison) -> Iterator[str]:
    yield from (f"### Register budget: {'passed' if comparison.passed else 'failed'}", "")
    yield _summary(comparison)
    if comparison.differences:
        yield from ("", "| Kernel | File | Target | Figures | Result |", "|---|---|---|---|---|")
    for difference in comparison.differences[:_MOST_ROWS]:
        entry, status = difference.entry, _status(difference)
        name = words.short_name(entry.name)
        name = name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME)
        figures = ", ".join(_phrases(difference, "→"))
        result = f"**{status}**" if difference.failure else status
        cells = *map(_code, (name, entry.file, entry.target)), figures, result
        yield f"| {' | '.join(cells)} |"
    if len(comparison.differences) > _MOST_ROWS:
        yield from ("", f"And {len(comparison.differences) - _MOST_ROWS} more.")
    for note in comparison.notes:
        yield from ("", "> " + re.sub(r"([\\`*_\[\]<>&@#])", r"\\\1", one_line(note)))


def comparison_record(comparison: Comparison) -> Record:
    return {
        "passed": comparison.passed,
        "unchanged": comparison.unchanged,
        "differences": [
            {
                "failure": difference.failure,
                "old": difference.old and asdict(difference.old),
                "new": difference.new and asdict(difference.new),
            }
            for difference in comparison.differences
        ],
    }


def _summary(comparison: Comparison) -> str:
    failures, others = comparison.failures, len(comparison.differences) - comparison.failures
    counts = {"worse than the baseline": failures, "changed within it": others}
    told = [f"{amount} {what}" for what, amount in counts.items() if amount]
    verdict = "Over budget" if failures else "Within budget"
    if not comparison.complete:
        verdict = "Some files could not be measured. Of the rest"
    return f"{verdict}: {', '.join([*told, f'{comparison.unchanged} unchanged'])}."


def _status(difference: Difference) -> str:
    if difference.failure:
        return difference.failure
    return "new" if not difference.old else "changed" if difference.new else "removed"


def _phrases(difference: Difference, arrow: str) -> list[str]:
    old, new = difference.old or difference.entry, difference.entry
    terms = words.TERMS[parse_target(new.target).vendor]
    figures = [
        words.Figure(old.registers or 0, new.registers or 0, "{} " + terms.registers),
        words.Figure(old.agprs, new.agprs, "{} AGPRs"),
        words.Figure(old.sgprs, new.sgprs, "{} SGPRs"),
        words.Figure(old.waves, new.waves, "{} " + terms.waves),
        words.Figure(old.spill_bytes, new.spill_bytes, "{} B spilled"),
        words.Figure(old.scratch_bytes, new.scratch_bytes, "{} B " + terms.scratch),
        words.Figure(old.shared_bytes, new.shared_bytes, "{} B " + terms.shared),
    ]
    return [figure.text(arrow) for figure in figures if figure.before or figure.after]


def _code(text: str) -> str:
    """A code span that holds any text, inside a table."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " * ("`" in text)
    return fence + pad + one_line(text).replace("|", r"\|") + pad + fence
