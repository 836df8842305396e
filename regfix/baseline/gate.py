"""Compares today's figures with the baseline's."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace

from regfix.baseline.baseline import Baseline, Entry
from regfix.dialects.kokkos.launches import without_bounds


@dataclass(frozen=True)
class Difference:
    """One kernel on one target. It is new without `old`, and gone without `new`."""

    old: Entry | None
    new: Entry | None
    # The baseline was counted in an older way, which alone may explain a difference.
    is_recounted: bool = False

    @property
    def entry(self) -> Entry:
        entry = self.new or self.old
        assert entry
        return entry

    @property
    def failure(self) -> str | None:
        old, new = self.old, self.new
        if new is None or (old is None and self.is_recounted):
            return None
        if new.spill_bytes > (old.spill_bytes if old else 0):
            return "more spills" if old and old.spill_bytes else "new spills"
        if old and new.scratch_bytes > old.scratch_bytes:
            return "more scratch"
        if old and new.waves < old.waves and new.spill_bytes == old.spill_bytes:
            is_excused = self.is_recounted and new.shared_bytes <= old.shared_bytes
            return None if is_excused else "occupancy lost"
        return None


@dataclass(frozen=True)
class Comparison:
    # Failures first.
    differences: tuple[Difference, ...]
    unchanged: int
    notes: tuple[str, ...]
    # False if a file could not be measured.
    complete: bool = True

    @property
    def passed(self) -> bool:
        return self.complete and not self.failures

    @property
    def failures(self) -> int:
        return sum(bool(difference.failure) for difference in self.differences)


def compare(
    stored: Baseline,
    current: Baseline,
    is_gone: Callable[[str], bool],
    newly_counted: Collection[tuple[str, str, str]] = (),
) -> Comparison:
    """`is_gone` says, by its file, whether a kernel that was not found has been removed."""
    measured = {entry.file for entry in current.entries}
    # A layer's kernel may have been listed under the file that compiles it, and not its body's.
    instances = {entry.name for entry in current.entries if "<" in entry.name}
    old = [
        e for e in stored.entries if e.file in measured or e.name in instances or is_gone(e.file)
    ]
    new = list(current.entries)
    pairs: list[Difference] = []
    for identity in _IDENTITIES:
        matched = list(_match(old, new, identity))
        taken = {id(entry) for pair in matched for entry in (pair.old, pair.new)}
        old, new = ([entry for entry in side if id(entry) not in taken] for side in (old, new))
        pairs += matched
    changed = [pair for pair in pairs if _figures(pair.old) != _figures(pair.new)]
    targets = current.compilers or stored.compilers
    gone = [entry for entry in old if entry.target in targets and is_gone(entry.file)]
    differences = [
        *changed,
        *(Difference(None, entry) for entry in new),
        *(Difference(entry, None) for entry in gone),
    ]
    notes = list(_notes(stored, current))
    recounted = newly_counted if stored.counting < current.counting else ()
    differences = [replace(d, is_recounted=d.entry.key in recounted) for d in differences]
    if any(difference.is_recounted for difference in differences):
        notes.append(
            "The baseline is from before libraries' kernels and all shared memory were counted, "
            "so those fail nothing. Write it again to have them gated."
        )
    differences.sort(key=lambda difference: (not difference.failure, difference.entry.key))
    return Comparison(tuple(differences), len(pairs) - len(changed), tuple(notes))


def _without_parameters(name: str) -> str:
    return re.sub(r"\((?:[^()]|\([^()]*\))*\)$", "", name)


def _without_lambda_numbers(name: str) -> str:
    return re.sub(r"#\d+\}|'lambda\d*'|Ul.*?E\d*_", "", name)


# From the strictest: a kernel is still itself after a move, a new parameter or a new name.
_IDENTITIES: tuple[Callable[[Entry], Hashable], ...] = (
    # Lambdas are numbered in order, so one more of them renames those after it.
    lambda e: (e.file, _without_lambda_numbers(e.name), _figures(e)),
    lambda e: e.key,
    lambda e: (e.name, e.target),
    lambda e: (e.file, _without_parameters(e.name), e.target),
    lambda e: (e.file, without_bounds(e.name), e.target),
    lambda e: (e.file, _figures(e)),
)


def _match(
    old: list[Entry], new: list[Entry], identity: Callable[[Entry], Hashable]
) -> Iterator[Difference]:
    waiting: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in old:
        waiting[identity(entry)].append(entry)
    for entry in new:
        if candidates := waiting[identity(entry)]:
            yield Difference(candidates.pop(0), entry)


def _figures(entry: Entry | None) -> Entry | None:
    return entry and replace(entry, file="", name="")


def _notes(stored: Baseline, current: Baseline) -> Iterator[str]:
    for target, name in sorted(current.compilers.items()):
        if target not in stored.compilers:
            yield f"The baseline has no figures for {target}, so its kernels count as new."
        elif stored.compilers[target] != name:
            yield (
                f"The baseline for {target} was made with {stored.compilers[target]}, and this run "
                f"used {name}. The compiler alone can change the figures."
            )
