"""Which of a kernel's variants to settle: for the patch, and for what further options offer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile

from regfix.engine.candidates import Inspector
from regfix.search.candidate import Candidate
from regfix.search.kernel import Kernel
from regfix.search.results import Entry, Permission, Results, cheaper_math, distinct, plainness
from regfix.semantic.function import Function


class Choices:
    def __init__(
        self, results: Mapping[Kernel, Results], inspector: Inspector, permission: Permission
    ) -> None:
        self._results = results
        self._inspector = inspector
        self._permission = permission

    def allowed(self) -> dict[Kernel, Iterator[Entry]]:
        """Best first."""
        return {kernel: self._winners(kernel) for kernel in self._results}

    def better_with_options(self) -> dict[Permission, dict[Kernel, list[Entry]]]:
        better: dict[Permission, dict[Kernel, list[Entry]]] = {}
        for kernel in self._results:
            applied = list(islice(self._winners(kernel), 1))
            shown = list(applied)
            for permission in self._permission.widened():
                beside = shown if permission.is_widest else applied
                offers = self._offers(kernel, permission)
                entries = [*takewhile(partial(_beats_all, beside), offers)]
                if entries and entries[0] not in shown:
                    # An edit to a helper may harm another kernel, so the next edits elsewhere.
                    better.setdefault(permission, {})[kernel] = distinct(entries, _edited)
                    shown.append(entries[0])
        return better

    def sound(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        """Each check parses the other units again, so the entries share one."""
        unsound = self._unsound(entries)
        return (entry for entry in entries if unsound.isdisjoint(entry.variant))

    def _unsound(self, entries: Iterable[Entry]) -> set[Candidate]:
        candidates = {each for entry in entries for each in entry.variant}
        ordered = sorted(candidates, key=lambda each: each.order)
        return candidates.difference(self._inspector.holding_in_every_unit(ordered))

    def _winners(self, kernel: Kernel) -> Iterator[Entry]:
        """Last come the parts that hold of the others."""
        winners = self._results[kernel].winners(self._permission)
        whole, unsound = {entry.variant for entry in winners}, self._unsound(winners)
        yield from (entry for entry in winners if unsound.isdisjoint(entry.variant))
        cut = (entry.without(unsound.__contains__) for entry in winners)
        parts = (each for each in cut if each.variant and each.variant not in whole)
        yield from sorted(distinct(parts, lambda e: e.variant), key=lambda e: plainness(e.variant))

    def _offers(self, kernel: Kernel, permission: Permission) -> Iterator[Entry]:
        """Behind a library, to check a helper in other units costs more than the whole search."""
        winners = self._results[kernel].winners(permission)
        if not kernel.is_library_run:
            yield from self.sound(winners)
            return
        program = kernel.function.program
        units_of = program.project.units
        shared = [f for f in kernel.functions[1:] if units_of(f.file.path) != [program.unit]]
        for entry in winners:
            part = entry.without(lambda each: each.function in shared)
            # Every variant is built on the cheaper mathematics, and few need it.
            if part.variant and entry.variant - part.variant <= cheaper_math(entry.variant):
                yield part


def _beats_all(others: Iterable[Entry], entry: Entry) -> bool:
    return all(map(entry.beats, others))


def _edited(entry: Entry) -> frozenset[Function]:
    return frozenset(candidate.function for candidate in entry.variant)
