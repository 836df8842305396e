"""The build's own `compile_commands.json`."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from regfix.errors import RegfixError
from regfix.project.command import Command, parse_command, resolved, response_files, split_words
from regfix.project.files import canonical, display, read_bytes

NAME = "compile_commands.json"


class Database:
    """Commands are taken apart only when asked for, since a build can have thousands."""

    def __init__(self, build: Path) -> None:
        self._path = (build if build.is_file() else build / NAME).absolute()
        self._entries: dict[Path, list[dict[str, Any]]] = defaultdict(list)
        self._commands: dict[Path, list[Command]] = {}
        for entry in read_entries(self._path):
            self._entries[canonical(self._directory(entry) / entry["file"])].append(entry)

    def files(self) -> list[Path]:
        return sorted(self._entries)

    def commands(self, path: Path) -> list[Command]:
        """Each different way in which the build compiles this file."""
        if path not in self._commands:
            parsed = (self._parse(entry, path) for entry in self._entries.get(path, ()))
            distinct = {replace(command, directory=Path()): command for command in parsed}
            self._commands[path] = list(distinct.values())
        return self._commands[path]

    def inputs(self) -> list[Path]:
        """Itself, and the response files of the commands that were asked for."""
        asked = (entry for path in self._commands for entry in self._entries.get(path, ()))
        named = (response_files(self._words(entry), self._directory(entry)) for entry in asked)
        return [self._path, *(file for files in named for file in files)]

    def nearest(self, folder: Path) -> Command | None:
        """The command of the closest GPU file, to lend to a file that the build does not list."""
        return next(filter(None, map(self._first_under.get, [folder, *folder.parents])), None)

    @cached_property
    def _first_under(self) -> dict[Path, Command]:
        """A GPU file's command for each folder that holds one; its own files come first."""
        found: dict[Path, Command] = {}
        for path in sorted(self._entries, key=lambda path: (len(path.parts), path)):
            if path.parent not in found and (command := self._gpu_command(path)):
                found |= {folder: command for folder in path.parents if folder not in found}
        return found

    def _gpu_command(self, path: Path) -> Command | None:
        try:
            return next((command for command in self.commands(path) if command.dialect), None)
        except RegfixError:  # told when that file itself is asked for
            return None

    def _directory(self, entry: dict[str, Any]) -> Path:
        return resolved(self._path.parent, entry["directory"])

    @staticmethod
    def _words(entry: dict[str, Any]) -> list[str]:
        return entry.get("arguments") or split_words(entry["command"])

    def _parse(self, entry: dict[str, Any], path: Path) -> Command:
        try:
            words = self._words(entry)
        except ValueError as error:
            raise RegfixError(
                f"{display(self._path)}: the command for {display(path)}: {str(error).lower()}"
            ) from error
        command = parse_command(words, self._directory(entry), path)
        # pip removes the folder that it built in. The command's paths are absolute by now.
        return command if command.directory.is_dir() else replace(command, directory=path.parent)


def read_entries(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        raise RegfixError(
            f"{display(path)}: no such file; CMake writes it when given "
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and `regfix capture` records any other build"
        )
    try:
        entries = json.loads(read_bytes(path).decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError) as error:
        raise RegfixError(f"{display(path)}: is not valid JSON: {error}") from error
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise RegfixError(
            f"{display(path)}: must be a list of entries, "
            "each with `directory`, `file`, and `command` or `arguments`"
        )
    return entries


def _is_entry(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    words = entry.get("arguments") or [entry.get("command")]
    return isinstance(words, list) and all(
        isinstance(text, str) for text in [entry.get("directory"), entry.get("file"), *words]
    )
