"""The envelope of every file that regfix stores: JSON with a kind and a version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from regfix.errors import RegfixError
from regfix.project.files import display, read_bytes

VERSION = 1


def encode(kind: str, body: Mapping[str, object]) -> bytes:
    """One record a line, so that a stored file diffs well."""
    fields = {"regfix": kind, "version": VERSION, **body}
    lines = (f"  {json.dumps(name)}: {_spread(value)}" for name, value in fields.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def kind_of(path: Path) -> object:
    return _load(path).get("regfix")


@contextmanager
def opened(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Yields the body. A field that is missing or of the wrong type is reported as damage."""
    body = _load(path)
    if body.get("regfix") != kind:
        raise RegfixError(f"{display(path)}: is not a regfix {kind}")
    if body.get("version") != VERSION:
        raise RegfixError(
            f"{display(path)}: has version {body.get('version')!r}; "
            f"this regfix reads version {VERSION}"
        )
    try:
        yield body
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise RegfixError(f"{display(path)}: is a damaged {kind} ({error!r})") from error


def typed(value: object, *kinds: object) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"unexpected value {value!r}")
    return value


def _spread(value: object) -> str:
    if not value or not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        brackets, records = "{}", [json.dumps({key: item})[1:-1] for key, item in value.items()]
    else:
        brackets, records = "[]", [json.dumps(item) for item in value]
    return f"{brackets[0]}\n    " + ",\n    ".join(records) + f"\n  {brackets[1]}"


def _load(path: Path) -> dict[str, Any]:
    try:
        body = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise RegfixError(f"{display(path)}: is not valid JSON: {error}") from error
    return body if isinstance(body, dict) else {}
