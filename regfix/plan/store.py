"""The plan that `suggest` leaves for `apply`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch, Patch
from regfix.plan.stored import encode, opened, typed
from regfix.plan.write import write_file
from regfix.project.files import display, is_source, read_bytes
from regfix.project.shards import Shard, require_all
from regfix.source.edit import Replacement
from regfix.system import cache

FOLDER = ".regfix"
KIND = "plan"


@dataclass(frozen=True)
class Plan:
    """Names are relative to the project's root, so a plan can move to another checkout."""

    edits: Mapping[str, tuple[Replacement, ...]]
    # The SHA-256 of each file that is edited, or that the edits were judged by.
    digests: Mapping[str, str]
    shard: Shard | None = None


def make_plan(
    root: Path, patch: Patch, inputs: Mapping[Path, bytes], shard: Shard | None = None
) -> Plan:
    texts = {**inputs, **{file.path: file.before for file in patch}}
    return Plan(
        {os.path.relpath(file.path, root): file.replacements for file in patch},
        {os.path.relpath(path, root): cache.digest(data) for path, data in texts.items()},
        shard,
    )


def save_plan(root: Path, plan: Plan) -> None:
    """Replaces the last run's plan. The shards of one run stand side by side."""
    shard = plan.shard
    target = root / FOLDER / (f"plan-{shard.index}-of-{shard.count}.json" if shard else "plan.json")
    edits = {
        name: [
            {"start": r.start, "end": r.end, "text": r.text.decode("utf-8", "surrogateescape")}
            for r in replacements
        ]
        for name, replacements in sorted(plan.edits.items())
    }
    body = {"shard": shard and str(shard), "sha256": dict(sorted(plan.digests.items()))}
    write_file(root / FOLDER / ".gitignore", b"*\n")
    write_file(target, encode(KIND, {**body, "edits": edits}))
    for other in _saved(root):
        if other != target and not (shard and other.name.endswith(f"-of-{shard.count}.json")):
            other.unlink(missing_ok=True)


def load_plan(root: Path) -> Plan:
    paths = _saved(root)
    if not paths:
        raise RegfixError("there is no saved plan; run `regfix suggest PATH` first, or give a path")
    return merge_plans([read_plan(path) for path in paths])


def discard_plan(root: Path) -> None:
    for path in _saved(root):
        path.unlink(missing_ok=True)


def read_plan(path: Path) -> Plan:
    with opened(path, KIND) as body:
        digests = {name: typed(digest, str) for name, digest in body["sha256"].items()}
        edits = {name: _replacements(entries) for name, entries in body["edits"].items()}
        if unchecked := edits.keys() - digests.keys():
            raise KeyError(min(unchecked))
        return Plan(edits, digests, Shard.parse(body["shard"]) if body["shard"] else None)


def merge_plans(plans: Sequence[Plan]) -> Plan:
    require_all([plan.shard for plan in plans], KIND)
    edits: dict[str, tuple[Replacement, ...]] = {}
    digests: dict[str, str] = {}
    for plan in plans:
        for name, digest in plan.digests.items():
            if digests.setdefault(name, digest) != digest:
                raise RegfixError(f"the shards saw different versions of {name}; run them again")
        for name, replacements in plan.edits.items():
            if edits.setdefault(name, replacements) != replacements:
                raise RegfixError(f"two shards edit {name}; run them again with the same paths")
    return Plan(edits, digests)


def current_patch(root: Path, plan: Plan) -> Patch:
    """The plan's patch, provided that no file has changed since it was made."""
    patch = []
    for name, digest in sorted(plan.digests.items()):
        path = Path(os.path.normpath(root / name))
        if not path.is_file() or cache.digest(data := read_bytes(path)) != digest:
            raise RegfixError(
                f"{display(path)}: has changed since the plan was made; run `regfix suggest` again"
            )
        if name in plan.edits:
            if not (is_source(path.resolve()) or path.resolve().is_relative_to(root)):
                raise RegfixError(f"the plan reaches outside the project, to {path.resolve()}")
            patch.append(FilePatch(path, data, plan.edits[name]))
    return tuple(patch)


def _replacements(entries: list[dict[str, object]]) -> tuple[Replacement, ...]:
    replacements = tuple(
        Replacement(
            typed(entry["start"], int),
            typed(entry["end"], int),
            typed(entry["text"], str).encode("utf-8", "surrogateescape"),
        )
        for entry in entries
    )
    offsets = [0, *(offset for r in replacements for offset in (r.start, r.end))]
    if offsets != sorted(offsets):
        raise ValueError("edits overlap")
    return replacements


def _saved(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob("plan*.json"))
