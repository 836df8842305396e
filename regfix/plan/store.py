"""The plan that `suggest` leaves for `apply`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.evidence import Evidence, absolute, evidence_for
from regfix.plan.patch import FilePatch, Patch
from regfix.plan.stored import encode, opened, typed
from regfix.plan.write import make_folder, write_file
from regfix.project.files import FOLDER, display, is_source, read_bytes
from regfix.project.project import Project
from regfix.project.shards import Shard, require_all
from regfix.source.edit import Replacement
from regfix.system import cache

KIND = "plan"
_AGAIN = "run `regfix suggest` again"


@dataclass(frozen=True)
class Plan:
    """Names are relative to the project's root, so a plan can move to another checkout."""

    edits: Mapping[str, tuple[Replacement, ...]]
    evidence: Evidence
    shard: Shard | None = None
    # The SHA-256 of each file once it is edited. The first release's plans lack it.
    results: Mapping[str, str] = field(default_factory=dict)
    # By a time limit, in any of its shards.
    is_cut_short: bool = False


def make_plan(root: Path, patch: Patch, project: Project, shard: Shard | None = None) -> Plan:
    files = {os.path.relpath(file.path, root): file for file in patch}
    return Plan(
        {name: file.replacements for name, file in files.items()},
        evidence_for(root, patch, project),
        shard,
        {name: cache.digest(file.after) for name, file in files.items()},
    )


def save_plan(root: Path, plan: Plan) -> None:
    """Replaces the last run's plan. The shards of one run stand side by side."""
    shard = plan.shard
    edits = {
        name: [
            {"start": r.start, "end": r.end, "text": r.text.decode("utf-8", "surrogateescape")}
            for r in replacements
        ]
        for name, replacements in sorted(plan.edits.items())
    }
    body = {
        "shard": shard and str(shard),
        "sha256": dict(sorted(plan.evidence.digests.items())),
        "searched": dict(sorted(plan.evidence.searched.items())),
        "edits": edits,
        "results": dict(sorted(plan.results.items())),
        "cut_short": plan.is_cut_short,
    }
    discard_plan(root, shard)
    make_folder(root)
    write_file(_path(root, shard), encode(KIND, body))


def load_plan(root: Path) -> Plan:
    paths = _saved(root)
    if not paths:
        raise RegfixError("there is no saved plan; run `regfix suggest PATH` first, or give a path")
    return merge_plans([read_plan(path) for path in paths])


def discard_plan(root: Path, shard: Shard | None = None) -> None:
    """With a shard, the others of its run stay."""
    for path in _saved(root):
        is_sibling = shard and path.name.endswith(f"-of-{shard.count}.json")
        if not is_sibling or path == _path(root, shard):
            path.unlink(missing_ok=True)


def read_plan(path: Path) -> Plan:
    with opened(path, KIND) as body:
        digests = {name: typed(digest, str) for name, digest in body["sha256"].items()}
        edits = {name: _replacements(entries) for name, entries in body["edits"].items()}
        if unchecked := edits.keys() - digests.keys():
            raise KeyError(min(unchecked))
        results = {name: typed(digest, str) for name, digest in body.get("results", {}).items()}
        if results.keys() - edits.keys():
            raise ValueError("a file's edits are missing")
        searched = {
            name: tuple(typed(folder, str) for folder in typed(folders, list))
            for name, folders in body.get("searched", {}).items()
        }
        shard = Shard.parse(body["shard"]) if body["shard"] else None
        is_cut_short = bool(body.get("cut_short"))
        return Plan(edits, Evidence(digests, searched), shard, results, is_cut_short)


def merge_plans(plans: Sequence[Plan]) -> Plan:
    require_all([plan.shard for plan in plans], KIND)
    edits: dict[str, tuple[Replacement, ...]] = {}
    digests: dict[str, str] = {}
    results: dict[str, str] = {}
    searched: dict[str, tuple[str, ...]] = {}
    for plan in plans:
        results |= plan.results
        for name, folders in plan.evidence.searched.items():
            searched[name] = tuple(sorted({*searched.get(name, ()), *folders}))
        for name, digest in plan.evidence.digests.items():
            if digests.setdefault(name, digest) != digest:
                raise RegfixError(f"the shards saw different versions of {name}; run them again")
        for name, replacements in plan.edits.items():
            if edits.setdefault(name, replacements) != replacements:
                raise RegfixError(f"two shards edit {name}; run them again with the same paths")
    is_cut_short = any(plan.is_cut_short for plan in plans)
    return Plan(edits, Evidence(digests, searched), None, results, is_cut_short)


def current_patch(root: Path, plan: Plan) -> Patch:
    """The plan's patch, provided that no file has changed or appeared since it was made."""
    if found := plan.evidence.difference(root):
        raise RegfixError(f"{display(found[0])}: {found[1]} since the plan was made; {_AGAIN}")
    patch = []
    for name, replacements in sorted(plan.edits.items()):
        path = absolute(root, name)
        if not (is_source(path.resolve()) or path.resolve().is_relative_to(root)):
            raise RegfixError(f"the plan reaches outside the project, to {path.resolve()}")
        patch.append(file := FilePatch(path, read_bytes(path), replacements))
        if cache.digest(file.before) != plan.evidence.digests[name]:
            raise RegfixError(f"{display(path)}: has changed since the plan was made; {_AGAIN}")
        result = cache.digest(file.after)
        fits = all(edit.end <= len(file.before) for edit in replacements)
        if not fits or plan.results.get(name, result) != result:
            raise RegfixError(f"the plan's edits of {display(path)} are damaged; {_AGAIN}")
    return tuple(patch)


def _path(root: Path, shard: Shard | None) -> Path:
    return root / FOLDER / (f"plan-{shard.index}-of-{shard.count}.json" if shard else "plan.json")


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
