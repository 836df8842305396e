"""What a command was asked to work on, and the project that follows from it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from regfix.errors import RegfixError
from regfix.gpu.architectures import known_targets, parse_target
from regfix.project.config import CONFIG_NAME, find_root, load_settings
from regfix.project.files import canonical
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.shards import Shard, share
from regfix.timing.commands import Commands


@dataclass(frozen=True)
class Run:
    paths: list[Path]
    # The fields of `Settings` that the command line gives.
    overrides: Mapping[str, Any]
    flags: tuple[str, ...]
    commands: Commands

    @cached_property
    def home(self) -> Path:
        """Where the plan is kept, so that a bare `regfix apply` finds it."""
        return find_root(Path.cwd())

    @cached_property
    def root(self) -> Path:
        """The working folder's project, unless the paths lie in another."""
        if not self.paths:
            return self.home
        folders = (path if path.is_dir() else path.parent for path in map(canonical, self.paths))
        common = Path(os.path.commonpath(list(folders)))
        if not common.is_dir():
            return self.home
        nearest = find_root(common)
        if (nearest / CONFIG_NAME).is_file():
            return nearest
        if common.is_relative_to(self.home) or nearest == nearest.parent:
            return self.home
        return nearest

    @cached_property
    def settings(self) -> Settings:
        settings = replace(load_settings(self.root), **self.overrides, trailing_flags=self.flags)
        # One among others is only passed over.
        if settings.arch and not known_targets(settings.arch):
            parse_target(settings.arch[0])
        return settings

    @cached_property
    def project(self) -> Project:
        return Project(self.root, self.settings)

    def wanted(self, shard: Shard | None = None, *, editing: bool = False) -> list[Path]:
        """The paths to hand to the engine."""
        if not self.paths:
            raise RegfixError("give a file or a folder; `.` is the working folder")
        if shard is None:
            return self.paths
        return share(self.project, self.project.expand(self.paths), shard, editing=editing)
