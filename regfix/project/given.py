"""What the options and `regfix.toml` say about compiling each file."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from regfix.project.command import Command, parse_flags, program_dialect, response_files
from regfix.project.discovery import Patterns
from regfix.project.settings import Settings


class Given:
    def __init__(self, settings: Settings, root: Path) -> None:
        self.compiler = settings.compiler
        self._settings = settings
        self._root = root
        self._paths = [(Patterns(root, [each.pattern]), each.flags) for each in settings.paths]
        self._parsed = cache(self._parse)
        # A fault in any of the flags is told at once, and not for each file.
        for flags in [(), *(each.flags for each in settings.paths)]:
            self._parsed(flags)

    def command(self, path: Path) -> Command:
        matching = (flags for pattern, flags in self._paths if pattern.verdict(path))
        return self._parsed(tuple(flag for flags in matching for flag in flags))

    def response_files(self) -> list[Path]:
        by_path = tuple(flag for _, flags in self._paths for flag in flags)
        return response_files(self._flags(by_path), self._root)

    def _flags(self, by_path: tuple[str, ...]) -> tuple[str, ...]:
        return (*self._settings.flags, *by_path, *self._settings.trailing_flags)

    def _parse(self, by_path: tuple[str, ...]) -> Command:
        parsed = parse_flags(self._flags(by_path), self._root)
        dialect = parsed.dialect
        if self.compiler and not dialect:
            program, *arguments = self.compiler
            dialect = parse_flags(arguments, self._root).dialect or program_dialect(program)
        arch = self._settings.arch or parsed.arch
        return replace(parsed, compiler=self.compiler, arch=arch, dialect=dialect)


def merged(built: Command, given: Command) -> Command:
    return Command(
        directory=built.directory,
        compiler=given.compiler or built.compiler,
        flags=built.flags + given.flags,
        arch=given.arch or built.arch,
        dialect=built.dialect or given.dialect,
        target_flags=built.target_flags or given.target_flags,
    )
