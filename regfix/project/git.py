"""Asks git, so that it starts no program that the repository's own configuration names."""

import os
from pathlib import Path

# A partial clone would fetch what it lacks, and a transport can be any command.
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0"}


def git_root(start: Path) -> Path | None:
    return next((folder for folder in [start, *start.parents] if (folder / ".git").exists()), None)


def git(folder: Path, *arguments: str) -> bytes:
    """Empty where git fails. Not for commands that read the work tree, which run its filters."""
    from regfix.system.process import tool_output

    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    return tool_output(command, folder, environment=_VARIABLES)


def git_names(folder: Path, *arguments: str) -> list[str]:
    """For a command with `-z`."""
    return [os.fsdecode(name) for name in git(folder, *arguments).split(b"\0")[:-1]]
