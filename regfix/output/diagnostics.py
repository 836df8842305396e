"""The findings of `check`, for people, for programs and for GitHub's annotations."""

import codecs
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from regfix.engine.results import Diagnostic
from regfix.output.data import Record, change_record
from regfix.output.screen import Screen, printable
from regfix.project.files import display
from regfix.project.git import git_root
from regfix.source.lexing import source_text

# A generated line can be a megabyte long.
_WIDEST_EXCERPT = 160


class Position(NamedTuple):
    """From 1. Columns count characters."""

    line: int
    column: int


@dataclass(frozen=True)
class Located:
    """A diagnostic with the text that it is about."""

    diagnostic: Diagnostic
    data: bytes

    @cached_property
    def start(self) -> Position:
        return position(self.data, self.diagnostic.span.start)

    @property
    def end(self) -> Position:
        return position(self.data, self.diagnostic.span.end)

    @property
    def where(self) -> str:
        return f"{display(self.diagnostic.span.path)}:{self.start.line}:{self.start.column}"


def locate(diagnostics: Sequence[Diagnostic], read: Callable[[Path], bytes]) -> list[Located]:
    return [Located(diagnostic, read(diagnostic.span.path)) for diagnostic in diagnostics]


def position(data: bytes, offset: int) -> Position:
    lead = data[data.rfind(b"\n", 0, offset) + 1 : offset].removeprefix(codecs.BOM_UTF8)
    return Position(data.count(b"\n", 0, offset) + 1, len(lead.decode("utf-8", "replace")) + 1)


def repository_name(path: Path, root: Path) -> str:
    """As a code host knows the file."""
    return os.path.relpath(path, git_root(root) or root)


def show_diagnostics(screen: Screen, findings: Sequence[Located]) -> None:
    for finding in findings:
        change = finding.diagnostic.change
        screen.gap()
        screen.line((finding.where, "cyan"), "  ", (change.rule, "magenta"))
        screen.paragraph(change.reason, indent=2)
        _show_excerpt(screen, finding)
        if finding.diagnostic.patch:
            label = "unsafe fix: " if change.assumption else "fix: "
            screen.paragraph(change.summary, (label, "green"), indent=2)
        if change.assumption:
            screen.paragraph(change.assumption, ("assumes: ", "yellow"), indent=2)
        if change.caveat:
            screen.paragraph(change.caveat, "note: ", indent=2, style="dim")
    screen.gap()


def concise_lines(findings: Sequence[Located]) -> Iterator[str]:
    for finding in findings:
        change = finding.diagnostic.change
        yield f"{finding.where}: {change.rule}: {change.reason}"


def github_lines(findings: Sequence[Located], root: Path) -> Iterator[str]:
    for finding in findings:
        change, start, end = finding.diagnostic.change, finding.start, finding.end
        properties: dict[str, object] = {
            "title": f"regfix ({change.rule})",
            "file": repository_name(finding.diagnostic.span.path, root),
            "line": start.line,
            "endLine": end.line,
        }
        if start.line == end.line:  # GitHub takes columns only then
            properties |= {"col": start.column, "endColumn": end.column}
        listed = ",".join(
            f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for name, value in properties.items()
        )
        fix = f"\nFix: {change.summary}" if finding.diagnostic.patch else ""
        yield f"::warning {listed}::{_escaped(change.reason + fix)}"


def finding_record(finding: Located) -> Record:
    edits = [
        {
            "file": display(file.path),
            "start": replacement.start,
            "end": replacement.end,
            "text": replacement.text.decode("utf-8", "surrogateescape"),
        }
        for file in finding.diagnostic.patch
        for replacement in file.replacements
    ]
    return change_record(finding.diagnostic.change) | {
        "line": finding.start.line,
        "column": finding.start.column,
        "end_line": finding.end.line,
        "end_column": finding.end.column,
        "edits": edits,
    }


def _show_excerpt(screen: Screen, finding: Located) -> None:
    data, span = finding.data, finding.diagnostic.span
    first = data.rfind(b"\n", 0, span.start) + 1
    last = data.find(b"\n", span.start) % (len(data) + 1)
    end = min(span.end, last)
    lead, marked, rest = (
        printable(source_text(data[start:stop])).replace("\t", " ")
        for start, stop in ((first, span.start), (span.start, end), (end, last))
    )
    lead, marked = lead.lstrip()[-_WIDEST_EXCERPT // 2 :], marked[:_WIDEST_EXCERPT]
    number = f"    {finding.start.line} | "
    screen.line((number, "dim"), lead, marked, rest[: _WIDEST_EXCERPT // 2].rstrip())
    screen.line(("| ".rjust(len(number)), "dim"), " " * len(lead), ("^" * len(marked), "magenta"))


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
