"""Follows the project's `.clang-format`."""

import html
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

from regfix.plan.diff import changed_lines
from regfix.plan.patch import FilePatch
from regfix.source.edit import Replacement
from regfix.source.lexing import lex, literals
from regfix.system.process import tool_output

# The function that finds it has another name in older wheels.
PROGRAM = str(files("clang_format") / "data/bin/clang-format")
_STYLE_FILES = (".clang-format", "_clang-format")
# The project's style, less what would change more than white space, or mix line ends.
_STYLE = (
    "{BasedOnStyle: InheritParentConfig, LineEnding: DeriveLF, SortIncludes: Never, "
    "BreakStringLiterals: false, QualifierAlignment: Leave, InsertBraces: false, "
    "RemoveBracesLLVM: false, RemoveParentheses: Leave, RemoveSemicolon: false, "
    "RawStringFormats: []}"
)
_REPLACEMENT = re.compile(r"<replacement offset='(\d+)' length='(\d+)'>([^<]*)")
# A line that it moves is a changed line too, and may have neighbours to align.
_MOST_PASSES = 4


def style_files(paths: Iterable[Path]) -> list[Path]:
    """All that may bear on these sources."""
    folders = {folder for path in paths for folder in path.parents}
    return sorted(filter(Path.is_file, (f / name for f in folders for name in _STYLE_FILES)))


def formatted(file: FilePatch) -> FilePatch | None:
    """None where the file has no style, or one that cannot be followed."""
    if not style_files([file.path]):
        return None
    tokens = _tokens(file.after)
    for _ in range(_MOST_PASSES):
        if not (lines := [f"--lines={r.start + 1}:{r.stop}" for _, r in changed_lines(file)]):
            break
        command = [
            *(PROGRAM, f"--assume-filename={file.path}", *lines),
            *(f"--style={_STYLE}", "--Wno-error=unknown", "--output-replacements-xml"),
        ]
        if not (answer := tool_output(command, given=file.after)):
            return None
        previous, file = file, file.then(_replacements(answer))
        if file.after == previous.after:
            break
    return file if _tokens(file.after) == tokens else None


def _replacements(answer: bytes) -> Iterator[Replacement]:
    for offset, length, text in _REPLACEMENT.findall(answer.decode("latin-1")):
        start = int(offset)
        yield Replacement(start, start + int(length), html.unescape(text).encode("latin-1"))


def _tokens(data: bytes) -> tuple[bytes, list[bytes]]:
    return re.sub(rb"\\\r?\n|\s", b"", lex(data).code), literals(data)
