"""Reads a unified diff, ours or the user's, into a patch."""

import codecs
import os
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from regfix.errors import RegfixError
from regfix.plan.diff import split_lines
from regfix.plan.patch import FilePatch, Patch
from regfix.project.files import canonical, display
from regfix.project.git import git_root
from regfix.source.edit import Replacement

# Maps each byte to one character and back, whatever the file's own encoding.
_BYTES = "latin-1"


def parse_diff(data: bytes, root: Path, read: Callable[[Path], bytes]) -> Patch:
    """A hunk may have moved, but its lines must match, as for `git apply`."""
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    lines = split_lines(data.removeprefix(codecs.BOM_UTF8))
    # An editor has changed every line end, those of the diff's own headers too.
    if any(line.startswith(b"@@ -") and line.endswith(b"\r\n") for line in lines):
        lines = [line.replace(b"\r\n", b"\n") for line in lines]
    try:
        entries = list(PatchSet(line.decode(_BYTES) for line in lines))
    except UnidiffParseError as error:
        raise RegfixError(f"the patch is malformed: {str(error).strip()}") from error
    if not entries and data.strip():
        raise RegfixError("the patch is not a unified diff")
    patch: dict[Path, FilePatch] = {}
    for entry in entries:
        path = _target(entry, root)
        if path.resolve() in patch:
            raise RegfixError(f"the patch changes {display(path)} twice; join its two parts")
        patch[path.resolve()] = _file_patch(entry, path, read(path))
    return tuple(patch.values())


def _target(entry: Any, root: Path) -> Path:
    names = [_unquoted(entry.source_file), _unquoted(entry.target_file)]
    moved = any(line.startswith(("rename ", "copy ")) for line in entry.patch_info or ())
    if "/dev/null" in names or moved or not len(entry):
        name = next(name for name in names if name != "/dev/null")
        raise RegfixError(f"the patch does more to {name} than change its lines; use `git apply`")
    # `diff -u old.cu new.cu` is meant for the old file, and `diff -u k.cu.orig k.cu` for the new.
    if names[0].startswith(names[1]):
        names.reverse()
    path = next((path for path in _readings(names, root) if path.is_file()), None)
    if path is None:
        raise RegfixError(f"the patch is for {names[0].removeprefix('a/')}, which is not here")
    real = path.resolve()
    if not real.is_relative_to(root.resolve()) or ".git" in real.parts:
        raise RegfixError(f"the patch reaches outside the project, to {real}")
    return canonical(path)


def _readings(names: list[str], root: Path) -> Iterator[Path]:
    for name in names:
        stripped = name.partition("/")[2]
        for form in [stripped, name] if name.startswith(("a/", "b/")) else [name, stripped]:
            yield from (base / form for base in (git_root(root) or root, root, Path.cwd()))


def _unquoted(name: str) -> str:
    name = name.partition("\t")[0]
    if name.startswith('"'):
        name = name.strip('"').encode(_BYTES).decode("unicode_escape")
    return os.fsdecode(name.encode(_BYTES))


def _file_patch(entry: Any, path: Path, before: bytes) -> FilePatch:
    lines = split_lines(before)
    bare = [line.rstrip(b"\r\n") for line in lines]
    starts = [0, *accumulate(map(len, lines))]
    replacements: list[Replacement] = []
    floor = drift = 0
    for hunk in entry:
        body = _body(hunk)
        old = [text for mark, text in body if mark != "+"]
        stated = hunk.source_start - 1 if old else hunk.source_start
        at = _locate([text.rstrip(b"\r\n") for text in old], bare, stated + drift, floor)
        if at is None:
            raise RegfixError(
                f"{display(path)}:{hunk.source_start}: the patch does not match the file here"
            )
        drift, floor = at - stated, at + len(old)
        if b"\r" not in b"".join(old) and any(b"\r\n" in line for line in lines[at:floor]):
            body = [(mark, text.replace(b"\n", b"\r\n")) for mark, text in body]
        replacements += _replacements(body, starts, at)
    return FilePatch(path, before, tuple(replacements))


def _body(hunk: Any) -> list[tuple[str, bytes]]:
    body: list[tuple[str, bytes]] = []
    for line in hunk:
        if line.line_type == "\\" and body:
            body[-1] = (body[-1][0], body[-1][1].removesuffix(b"\n"))
        elif line.line_type in ("+", "-", " "):
            body.append((line.line_type, line.value.encode(_BYTES).removesuffix(b"\n") + b"\n"))
    return body


def _locate(old: list[bytes], lines: list[bytes], near: int, floor: int) -> int | None:
    places = sorted(range(floor, len(lines) - len(old) + 1), key=lambda at: abs(at - near))
    return next((at for at in places if lines[at : at + len(old)] == old), None)


def _replacements(body: list[tuple[str, bytes]], starts: list[int], at: int) -> list[Replacement]:
    """One for each run of changed lines."""
    found: list[Replacement] = []
    for mark, text in body:
        end = at if mark == "+" else at + 1
        if mark != " ":
            joins = found and found[-1].end == starts[at]
            run = found.pop() if joins else Replacement(starts[at], starts[at], b"")
            found.append(Replacement(run.start, starts[end], run.text + text * (mark == "+")))
        at = end
    return found
