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

Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="PATH",
        help="Files or folders. Compiler flags go last, after --.",
        show_default=False,
    ),
]
ShardOption = Annotated[
    str | None,
    typer.Option("--shard", metavar="I/N", help="Do only the I-th of N shares of the files."),
]


def _option(kind: Any, *names: str, help: str, **details: Any) -> Any:
    """None stands for an option that was not given, so that `regfix.toml` decides."""
    return Annotated[kind | None, typer.Option(*names, help=help, show_default=False, **details)]


FILES: Group = {
    "arch": _option(
        list[str], "--arch", metavar="ARCH", help="A target: gfx90a, sm_90, pvc... Repeatable."
    ),
    "build_path": _option(
        Path, "-p", "--build-path", metavar="BUILD", help="The folder of compile_commands.json."
    ),
    "kernel": _option(
        list[str], "--kernel", metavar="NAME", help="Only this kernel, or glob. Repeatable."
    ),
    "block_size": _option(
        int,
        "--block-size",
        metavar="N",
        min=1,
        max=MAX_BLOCK_SIZE,
        help="State that no launch has more threads a block.",
    ),
    "jobs": _option(
        int, "-j", "--jobs", metavar="N", min=1, help="Work at once. Default: every core."
    ),
}
COMPILING: Group = {
    "compiler": _option(
        str, "--compiler", metavar="CMD", help="The compiler, with arguments if need be."
    ),
    "launcher": _option(
        str, "--launcher", metavar="CMD", help="Goes before each compile: srun, sccache..."
    ),
    "timeout": _option(
        float, "--timeout", metavar="SECONDS", help="For each compiler run. Default: 300."
    ),
    "cache": _option(bool, "--cache/--no-cache", help="Reuse earlier compiles. Default: on."),
}
RULES: Group = {
    "select": _option(
        list[str], "--select", metavar="RULES", help="Only these rules, with commas, or `all`."
    ),
    "ignore": _option(list[str], "--ignore", metavar="RULES", help="Not these rules."),
    "unsafe_fixes": _option(
        bool,
        "--unsafe-fixes/--no-unsafe-fixes",
        help="Also make edits that rest on a stated assumption.",
    ),
}
SEARCHING: Group = {
    "accept_trades": _option(
        bool,
        "--accept-trades/--no-accept-trades",
        help="Also take patches where one figure pays for another.",
    ),
    "verify": _option(
        bool,
        "--verify/--no-verify",
        help="With --no-verify, run no compiler and take the edits that need no figures.",
    ),
    "effort": _option(Effort, "--effort", help="How many compiles to spend. Default: normal."),
    "multiprocessors": _option(
        int, "--multiprocessors", metavar="N", min=1, help="SMs or CUs of your card."
    ),
}
# These are named after the fields of `Commands`.
PROVING: Group = {
    "test": _option(
        str, "--test", metavar="CMD", help="Drop edits with which this fails, run in a copy."
    ),
    "bench": _option(
        str, "--bench", metavar="CMD", help="Keep only what makes this faster, run in a copy."
    ),
    "build": _option(str, "--build", metavar="CMD", help="Run first in each copy, untimed."),
    "metric": _option(
        str, "--bench-metric", metavar="REGEX", help="Take the time from what --bench prints."
    ),
    "higher_is_better": _option(bool, "--higher-is-better", help="The metric is a rate."),
    "time_limit": _option(
        float, "--command-timeout", metavar="SECONDS", help="For each run of these. Default: 600."
    ),
}


def with_run(*groups: Group) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Gives a command PATHs, flags after `--` and these options, as its first parameter `run`."""
    shared = {name: kind for group in groups for name, kind in group.items()}

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(command)
        def wrapper(context: typer.Context, paths: list[Path] | None, **values: Any) -> T:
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
    return {
        name: readers[name](value) if name in readers else value for name, value in given.items()
    }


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
