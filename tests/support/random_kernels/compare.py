"""Checks two properties of the safe fixes of random kernels.

Each, alone and combined, gives the original's results on the CPU. None depends on a name.
"""

import random
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field, fields
from difflib import unified_diff
from itertools import pairwise
from pathlib import Path
from unittest import mock

from support.random_kernels.analyse import analyse
from support.random_kernels.execute import execute, overlapping
from support.random_kernels.program import make_case, make_program
from support.random_kernels.renaming import renamed

from regfix.search.candidate import compatible, edits_of, in_order
from regfix.source.edit import Span, flatten, splice

COMBINATIONS = 2
RESTRICTED = re.compile(r"__restrict(?:__)?\s+(\w+)")


@dataclass
class Comparison:
    programs: int = 0
    variants: int = 0
    # Safe fixes, by rule.
    fixes: Counter = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Programs that were also analysed under other names, and what that changed.
    renamed: int = 0
    renaming_differences: list[str] = field(default_factory=list)

    def add(self, other):
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))


def compare(seeds, hip, select=(), renaming=False):
    """Compares the programs of these seeds, as one file and in one compile."""
    cases = [make_case(seed, hip) for seed in seeds]
    text = make_program(cases, hip)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        found = analyse(folder / "original", text, cases, hip, select)
        comparison = Comparison(len(cases), differences=[*found.faults], skipped=found.skipped)
        variants = {
            case: _variants(case, start, own, found.program, comparison.differences)
            for case, start, own in zip(cases, found.starts, found.candidates, strict=True)
        }
        if renaming:
            # Names do decide which statements read as a series. That is style, and no proof.
            with mock.patch("regfix.analysis.flow.series._is_alike", lambda *_: True):
                plain, misleading = (
                    analyse(folder / f"renamed{number}", each, cases, hip, select)
                    for number, each in enumerate(renamed(text, random.Random(cases[0].seed)))
                )
            comparison.renamed = len(cases)
            comparison.renaming_differences += _renaming_differences(cases, plain, misleading, hip)
    results = execute({case: [case.device, *variants[case]] for case in cases}, hip)
    for case in cases:
        comparison.differences += _differences(case, variants[case], results[case], hip)
    comparison.variants = sum(map(len, variants.values()))
    comparison.fixes.update(candidate.rule for own in found.candidates for candidate in own)
    return comparison


def _renaming_differences(cases, plain, misleading, hip):
    yield from (*plain.faults, *misleading.faults)
    bounds = pairwise([*misleading.starts, len(misleading.text)])
    for index, (start, end) in enumerate(bounds):
        before, after = (_by_place(each.candidates[index]) for each in (plain, misleading))
        if before.keys() != after.keys():
            lost = _named(before[key] for key in before.keys() - after.keys()) or "nothing"
            gained = _named(after[key] for key in after.keys() - before.keys()) or "nothing"
            heading = f"{cases[index].title(hip)}: misleading names lose {lost}, and gain {gained}"
            yield f"{heading}\n{misleading.text[start:end]}"


def _by_place(candidates):
    """The fixes by their rule and the text that they replace and copy, not by what they write."""

    def place(edit):
        spans = [edit.span, *(piece for piece in edit.pieces if isinstance(piece, Span))]
        return tuple((span.start, span.end) for span in spans)

    return {(each.rule, frozenset(map(place, each.fix.edits))): each for each in candidates}


def _variants(case, start, candidates, program, faults):
    """The rewritten device code of one case, with the fixes that make each."""
    rng = random.Random(case.seed)
    chosen = [[candidate] for candidate in candidates]
    for _ in range(COMBINATIONS if len(candidates) > 1 else 0):
        shuffled = rng.sample(candidates, rng.randint(2, len(candidates)))
        chosen.append(compatible(shuffled, program.project.read))
    data = program.project.read(program.unit.path)
    variants = {}
    for together in chosen:
        replacements = flatten(data, edits_of(together))
        end = start + len(case.device)
        if all(start <= r.start and r.end <= end for r in replacements):
            device = splice(data[:end], replacements)[start:].decode()
            variants.setdefault(device, together)
        else:
            faults.append(f"seed {case.seed}: {_named(together)} edits code outside its kernel")
    return variants


def _differences(case, variants, results, hip):
    original, *rewritten = results
    heading = case.title(hip)
    if original.status:
        yield f"{heading}: the original fails: {original}\n{case.device}"
        return
    shared = case.exchanged | overlapping(original)
    for (device, together), result in zip(variants.items(), rewritten, strict=True):
        signature = re.search(rf"{case.kernel}\(([^)]*)\)", device)[1]
        if wrong := shared.intersection(RESTRICTED.findall(signature)):
            problem = f"restrict on {', '.join(sorted(wrong))}, whose memory is reached otherwise"
        elif result != original:
            problem = f"fails: {result}" if result.status else "the results differ"
        else:
            continue
        diff = unified_diff(case.device.splitlines(True), device.splitlines(True), n=1000)
        yield f"{heading}: {_named(together)}: {problem}\n{''.join(list(diff)[3:])}{case.host}"


def _named(candidates):
    return "; ".join(f"{c.rule} ({c.fix.summary})" for c in in_order(candidates))
