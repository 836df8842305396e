"""The options that several commands share. Each is named after its field of `Settings`."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from regfix.cli.run import Run
from regfix.errors import RegfixError
from regfix.project.command import anchor_flags, options
from regfix.project.config import MAX_BLOCK_SIZE, split_command
from regfix.project.files import is_source
from regfix.project.settings import Effort
from regfix.timing.commands import Commands

T = TypeVar("T")
Group = Mapping[str, Any]

_PATHS_HELP = "Files or folders. Compiler flags go last, after --."
Paths = Annotated[
    list[Path] | None, typer.Argument(metavar="PATH", help=_PATHS_HELP, show_default=False)
]


def option(usage: str, help: str, **details: Any) -> Any:
    """`usage` is the option's names, then the word for its value if any: `-j --jobs N`."""
    names = usage.split()
    metavar = None if names[-1].startswith("-") else names.pop()
    return typer.Option(*names, metavar=metavar, help=help, **details)


def _setting(kind: Any, usage: str, help: str, **details: Any) -> Any:
    """None stands for an option that was not given, so that `regfix.toml` decides."""
    return Annotated[kind | None, option(usage, help, show_default=False, **details)]


# For a parameter named `search_seconds`, which `with_run` checks.
TimeLimitOption = Annotated[
    float,
    option(
        "--time-limit SECONDS", "End the search then, with the best so far.", show_default=False
    ),
]
ShardOption = Annotated[
    str | None, option("--shard I/N", "Do only the I-th of N shares of the files.")
]
FORMAT = option("--output-format", "How to print the result.")
FILES: Group = {
    "arch": _setting(list[str], "--arch ARCH", "A target: gfx90a, sm_90, pvc... Repeatable."),
    "build_path": _setting(
        Path, "-p --build-path BUILD", "The folder of compile_commands.json. Default: the capture."
    ),
    "kernel": _setting(list[str], "--kernel NAME", "Only this kernel, or glob. Repeatable."),
    "block_size": _setting(
        int,
        "--block-size N",
        "State that no launch has more threads a block.",
        min=1,
        max=MAX_BLOCK_SIZE,
    ),
    "jobs": _setting(int, "-j --jobs N", "Work at once. Default: every core.", min=1),
}
COMPILING: Group = {
    "compiler": _setting(str, "--compiler CMD", "The compiler, with arguments if need be."),
    "launcher": _setting(str, "--launcher CMD", "Goes before each compile: srun, sccache..."),
    "timeout": _setting(float, "--timeout SECONDS", "For each compiler run. Default: 300."),
    "cache": _setting(bool, "--cache/--no-cache", "Reuse earlier compiles. Default: on."),
}
RULES: Group = {
    "select": _setting(list[str], "--select RULES", "Only these rules, with commas, or `all`."),
    "ignore": _setting(list[str], "--ignore RULES", "Not these rules."),
    "unsafe_fixes": _setting(
        bool,
        "--unsafe-fixes/--no-unsafe-fixes",
        "Also make edits that rest on a stated assumption.",
    ),
}
SEARCHING: Group = {
    "accept_trades": _setting(
        bool,
        "--accept-trades/--no-accept-trades",
        "Also take patches where one figure pays for another.",
    ),
    "verify": _setting(
        bool,
        "--verify/--no-verify",
        "With --no-verify, run no compiler and take the edits that need no figures.",
    ),
    "effort": _setting(Effort, "--effort", "How many compiles to spend. Default: normal."),
    "multiprocessors": _setting(int, "--multiprocessors N", "SMs or CUs of your card.", min=1),
}
# These are named after the fields of `Commands`.
PROVING: Group = {
    "test": _setting(str, "--test CMD", "Drop edits with which this fails, run in a copy."),
    "bench": _setting(str, "--bench CMD", "Keep only what makes this faster, run in a copy."),
    "build": _setting(str, "--build CMD", "Run first in each copy, untimed."),
    "metric": _setting(str, "--bench-metric REGEX", "Take the time from what --bench prints."),
    "higher_is_better": _setting(bool, "--higher-is-better", "The metric is a rate."),
    "time_limit": _setting(
        float, "--command-timeout SECONDS", "For each run of these. Default: 600."
    ),
}


def with_run(*groups: Group) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Gives a command PATHs, flags after `--` and these options, as its first parameter `run`."""
    shared = {name: kind for group in groups for name, kind in group.items()}

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(command)
        def wrapper(context: typer.Context, paths: list[Path] | None, **values: Any) -> T:
            if not values.get("search_seconds", 1) > 0:
                raise RegfixError("--time-limit must be a number of seconds above zero")
            given = {name: value for name in shared if (value := values.pop(name)) is not None}
            flags, files = _split_trailing(context.obj)
            commands = Commands(**{name: given.pop(name) for name in PROVING if name in given})
            run = Run([*(paths or ()), *files], _overrides(given), flags, commands)
            return command(run, **values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            inspect.Parameter("context", keyword, annotation=typer.Context),
            inspect.Parameter("paths", keyword, annotation=Paths, default=None),
            *(inspect.Parameter(n, keyword, annotation=k, default=None) for n, k in shared.items()),
            *(parameter.replace(kind=keyword) for parameter in own),
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _overrides(given: dict[str, Any]) -> dict[str, Any]:
    if not 0 < given.get("timeout", 1) < math.inf:
        raise RegfixError("--timeout must be a number of seconds above zero")
    readers: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(("arch", "select", "ignore"), _comma_separated),
        **dict.fromkeys(("compiler", "launcher"), lambda text: split_command(text, Path.cwd())),
        "kernel": tuple,
        "build_path": Path.absolute,
    }
    return given | {name: read(given[name]) for name, read in readers.items() if name in given}


def _comma_separated(values: list[str]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())


def _split_trailing(words: list[str]) -> tuple[tuple[str, ...], list[Path]]:
    """pre-commit and xargs put the files last, even after `--`."""
    bare = {word for word, value in options(words) if value is None}
    end = len(words)
    while end and words[end - 1] in bare and _names_a_source(words[end - 1]):
        end -= 1
    return anchor_flags(words[:end], Path.cwd()), [Path(word) for word in words[end:]]


def _names_a_source(word: str) -> bool:
    return is_source(Path(word)) and (not word.startswith("-") or os.path.lexists(word))
