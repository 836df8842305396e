"""Finds the project's root and reads its `regfix.toml`."""

import difflib
import math
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from regfix.errors import RegfixError
from regfix.project.captured import own_capture
from regfix.project.files import display, read_bytes
from regfix.project.git import git_root
from regfix.project.settings import Effort, KernelFacts, PathFlags, Settings

CONFIG_NAME = "regfix.toml"
VERSION = 1
MAX_BLOCK_SIZE = 1024

_Readers = Mapping[str, Callable[[object], object]]


class _WrongValueError(Exception):
    """Its text says what the value must be."""


def find_root(start: Path) -> Path:
    """The folder of the nearest `regfix.toml`, else the git root, else `start`'s own folder."""
    start = start.resolve() if start.is_dir() else start.parent.resolve()
    configured = (f for f in [start, *start.parents] if (f / CONFIG_NAME).is_file())
    return next(configured, None) or git_root(start) or start


def load_settings(root: Path) -> Settings:
    settings = _stored(root)
    return replace(settings, build_path=settings.build_path or own_capture(root))


def _stored(root: Path) -> Settings:
    path = root / CONFIG_NAME
    if not path.exists():
        return Settings()
    data = read_bytes(path)
    try:
        return _settings(tomllib.loads(data.decode("utf-8-sig")), root)
    except UnicodeDecodeError as error:
        raise RegfixError(f"{display(path)}: is not UTF-8 text, which TOML must be") from error
    except RecursionError as error:
        raise RegfixError(f"{display(path)}: is nested too deeply") from error
    except (tomllib.TOMLDecodeError, RegfixError) as error:
        raise RegfixError(f"{display(path)}: {error}") from error


def split_command(text: str, folder: Path) -> tuple[str, ...]:
    """A command as a shell would split it, with a relative program anchored at `folder`."""
    try:
        return _anchored(tuple(shlex.split(text)), folder)
    except ValueError as error:
        raise RegfixError(f"cannot split the command `{text}`: {str(error).lower()}") from error


def _anchored(words: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    if words and "/" in words[0]:
        return (str(folder / Path(words[0]).expanduser()), *words[1:])
    return words


def _settings(table: dict[str, Any], root: Path) -> Settings:
    version = table.pop("version", VERSION)
    if type(version) is not int or version != VERSION:
        raise RegfixError(f"has version {version!r}; this regfix reads version {VERSION}")

    def command(value: object) -> tuple[str, ...]:
        if isinstance(value, str):
            return split_command(value, root)
        return _anchored(_strings(value), root)

    readers: _Readers = {
        "accept-trades": _boolean,
        "arch": _strings,
        "block-size": _block_size,
        "build-path": lambda value: root / _string(value),
        "cache": _boolean,
        "compiler": command,
        "effort": _effort,
        "exclude": _strings,
        "flags": _strings,
        "ignore": _strings,
        "jobs": _count,
        "kernel": _strings,
        "kernels": _kernels,
        "launcher": command,
        "launches": _launches,
        "multiprocessors": _count,
        "paths": _paths,
        "select": _strings,
        "timeout": _seconds,
        "unsafe-fixes": _boolean,
        "verify": _boolean,
    }
    return Settings(**_fields(table, readers, ""))


def _fields(table: Mapping[str, object], readers: _Readers, prefix: str) -> dict[str, Any]:
    fields = {}
    for key, value in table.items():
        if key not in readers:
            close = difflib.get_close_matches(key, readers, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(readers)}"
            raise RegfixError(f"unknown key `{prefix}{key}`; {hint}")
        try:
            fields[key.replace("-", "_")] = readers[key](value)
        except _WrongValueError as error:
            raise RegfixError(f"`{prefix}{key}` must be {error}, not {value!r}") from error
    return fields


def _kernels(value: object) -> dict[str, KernelFacts]:
    if not isinstance(value, dict) or not all(isinstance(facts, dict) for facts in value.values()):
        raise _WrongValueError("tables written as [kernels.NAME]")
    readers: _Readers = {
        "block-size": _block_size,
        "no-overlap": lambda names: frozenset(_strings(names)),
    }
    return {
        name: KernelFacts(**_fields(facts, readers, f"kernels.{name}."))
        for name, facts in value.items()
    }


def _paths(value: object) -> tuple[PathFlags, ...]:
    if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
        raise _WrongValueError('tables written as [paths."PATTERN"]')
    for pattern in value:
        if not pattern.strip() or pattern.startswith(("!", "#", "./", "../")):
            raise RegfixError(
                f'[paths."{pattern}"] can match no file; write a pattern such as "src/" or "*.cu"'
            )
    return tuple(
        PathFlags(pattern, **_fields(table, {"flags": _strings}, f'paths."{pattern}".'))
        for pattern, table in value.items()
    )


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise _WrongValueError("true or false")
    return value


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise _WrongValueError("a string")
    return value


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise _WrongValueError("a list of strings")
    return tuple(value)


def _count(value: object) -> int:
    if type(value) is not int or value < 1:
        raise _WrongValueError("a whole number above zero")
    return value


def _block_size(value: object) -> int:
    if type(value) is not int or not 1 <= value <= MAX_BLOCK_SIZE:
        raise _WrongValueError(f"a number of threads from 1 to {MAX_BLOCK_SIZE}")
    return value


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise _WrongValueError("a number of seconds above zero")
    return float(value)


def _launches(value: object) -> str:
    if value not in ("all-here", "unknown"):
        raise _WrongValueError('"all-here" or "unknown"')
    return str(value)


def _effort(value: object) -> Effort:
    if value not in list(Effort):
        raise _WrongValueError(f"one of {', '.join(Effort)}")
    return Effort(str(value))
