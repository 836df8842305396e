"""Which lines differ from a git revision."""

import hashlib
import os
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from regfix.errors import RegfixError
from regfix.project.files import display, read_bytes
from regfix.project.git import git, git_names, git_root
from regfix.source.edit import Span


class Changes:
    """Compares with where the branch left `revision`, as a pull request does."""

    def __init__(self, root: Path, revision: str) -> None:
        if (top := git_root(root)) is None:
            raise RegfixError(f"--diff-base needs a git repository, and {root} is in none")
        self._top = top
        commit = git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if not commit:
            raise RegfixError(f"git knows no revision `{revision}`; a shallow clone may lack it")
        named = commit.decode().strip()
        base = git(top, "merge-base", named, "HEAD").decode().strip() or named
        entries = (entry.split("\t", 1) for entry in git_names(top, "ls-tree", "-r", "-z", base))
        self._blobs = {name: about.split()[2] for about, name in entries}
        renamed = ("--cached", "-M", "--diff-filter=R", "--name-status", "--ignore-submodules")
        moves = git_names(top, "diff-index", *renamed, "-z", base, "--")
        for former, name in zip(moves[1::3], moves[2::3], strict=True):
            self._blobs[name] = self._blobs[former]

    def may_differ(self, path: Path) -> bool:
        blob = self._blob(path)
        return not (blob and path.is_file() and _is_blob(read_bytes(path), blob))

    def filter(self, read: Callable[[Path], bytes]) -> Callable[[Span], bool]:
        """Says whether a span of the text that `read` gives touches a changed line."""
        changed_lines = cache(lambda path: self._changed_lines(path, read(path)))

        def touches(span: Span) -> bool:
            data = read(span.path)
            first, last = (data.count(b"\n", 0, at) for at in (span.start, span.end))
            return not changed_lines(span.path).isdisjoint(range(first, last + 1))

        return touches

    def _changed_lines(self, path: Path, data: bytes) -> set[int]:
        blob = self._blob(path)
        before = git(self._top, "cat-file", "blob", blob) if blob else b""
        if blob and not _is_blob(before, blob):
            raise RegfixError(
                f"{display(path)}: git lacks its earlier text; in a partial clone, "
                "`git diff REV` fetches it"
            )
        old, new = (text.replace(b"\r\n", b"\n").split(b"\n") for text in (before, data))
        opcodes = SequenceMatcher(None, old, new).get_opcodes()
        return {n for tag, _, _, start, end in opcodes if tag != "equal" for n in range(start, end)}

    def _blob(self, path: Path) -> str | None:
        return self._blobs.get(os.path.relpath(path.resolve(), self._top))


def _is_blob(data: bytes, name: str) -> bool:
    stored = b"blob %d\0%b" % (len(data), data)
    return name in (hashlib.sha1(stored).hexdigest(), hashlib.sha256(stored).hexdigest())
