"""Which lines differ from a git revision."""

import os
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from regfix.errors import RegfixError
from regfix.project.discovery import git_root
from regfix.source.edit import Span
from regfix.system.process import tool_output


class Changes:
    """Compares with where the branch left `revision`, as a pull request does."""

    def __init__(self, root: Path, revision: str) -> None:
        if (top := git_root(root)) is None:
            raise RegfixError(f"--diff-base needs a git repository, and {root} is in none")
        self._top = top
        commit = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if not commit:
            raise RegfixError(f"git knows no revision `{revision}`; a shallow clone may lack it")
        named = commit.decode().strip()
        self._base = self._git("merge-base", named, "HEAD").decode().strip() or named
        self._tracked = set(self._names("ls-tree", "-r", "--name-only", "-z", self._base))
        self._modified = set(self._names("diff", "--name-only", "-z", self._base, "--"))
        renamed = ("-M", "--diff-filter=R", "--name-status")
        moves = self._names("diff", *renamed, "-z", self._base, "--")
        self._former_names = dict(zip(moves[2::3], moves[1::3], strict=True))

    def may_differ(self, path: Path) -> bool:
        name = os.path.relpath(path.resolve(), self._top)
        return name in self._modified or name not in self._tracked

    def filter(self, read: Callable[[Path], bytes]) -> Callable[[Span], bool]:
        """Says whether a span of the text that `read` gives touches a changed line."""
        changed_lines = cache(lambda path: self._changed_lines(path, read(path)))

        def touches(span: Span) -> bool:
            data = read(span.path)
            first, last = (data.count(b"\n", 0, at) for at in (span.start, span.end))
            return not changed_lines(span.path).isdisjoint(range(first, last + 1))

        return touches

    def _changed_lines(self, path: Path, data: bytes) -> set[int]:
        name = os.path.relpath(path.resolve(), self._top)
        before = self._git("cat-file", "blob", f"{self._base}:{self._former_names.get(name, name)}")
        old, new = (text.replace(b"\r\n", b"\n").split(b"\n") for text in (before, data))
        opcodes = SequenceMatcher(None, old, new).get_opcodes()
        return {n for tag, _, _, start, end in opcodes if tag != "equal" for n in range(start, end)}

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in self._git(*arguments).split(b"\0")[:-1]]

    def _git(self, *arguments: str) -> bytes:
        """Empty where git fails."""
        return tool_output(["git", *arguments], self._top)
