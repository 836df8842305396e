"""Runs every safe fix of random kernels on the CPU, alone and combined, against the original."""

import random
import re
import tempfile
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import Path

from support.random_kernels.execute import execute
from support.random_kernels.program import make_case, make_program
from support.rules import program_of

from regfix.engine.candidates import Inspector, candidates_of, device_functions
from regfix.gpu.architectures import parse_target
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Measurement, Resources
from regfix.registry import all_rules, selected_rules
from regfix.rule import Context
from regfix.search.candidate import compatible, edits_of, in_order
from regfix.source.edit import flatten, splice

COMBINATIONS = 2
RESTRICTED = re.compile(r"__restrict(?:__)?\s+(\w+)")


@dataclass
class Comparison:
    kernels: int = 0
    variants: int = 0
    # Safe fixes, by rule.
    fixes: Counter = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)

    def add(self, other):
        self.kernels += other.kernels
        self.variants += other.variants
        self.fixes += other.fixes
        self.differences += other.differences


def compare(seeds, hip, select=()):
    """Compares the kernels of these seeds, as one file and in one compile."""
    comparison = Comparison()
    # A rule that is named also reports what is too small to matter.
    select = select or tuple(rule.name for rule in all_rules() if not rule.opt_in)
    cases = [make_case(seed, hip) for seed in seeds]
    text, starts = make_program(cases, hip)
    with tempfile.TemporaryDirectory() as folder:
        program = program_of(Path(folder).resolve(), text, select=select)
        candidates = _safe_candidates(program, hip, cases, starts, comparison.differences)
        variants = {
            case: _variants(case, start, own, program, comparison.differences)
            for case, start, own in zip(cases, starts, candidates, strict=True)
        }
    results = execute({case: [case.device, *variants[case]] for case in cases}, hip)
    for case in cases:
        comparison.differences += _differences(case, variants[case], results[case], hip)
    comparison.kernels += len(cases)
    comparison.variants += sum(map(len, variants.values()))
    comparison.fixes.update(candidate.rule for own in candidates for candidate in own)
    return comparison


def _safe_candidates(program, hip, cases, starts, faults):
    inspector = Inspector(program.project, lambda _: True)
    rules = selected_rules(program.project.settings)
    by_case = [[] for _ in starts]
    for function in device_functions(program, program.unit.path):
        index = bisect_right(starts, function.body.start_byte) - 1
        context = _context(program.project.settings, hip, cases[index].spills)
        found = candidates_of(function, inspector.findings(function, rules, context))
        by_case[index] += [candidate for candidate in found if not candidate.fix.assumption]
    faults += inspector.faults
    return by_case


def _context(settings, hip, spilling):
    target = parse_target("gfx90a" if hip else "sm_90")
    if not spilling:
        return Context(settings, (target,))
    resources = Resources(
        target, "", "", 128, spill_bytes=96, scratch_bytes=256, simd_width=64 if hip else 32
    )
    return Context(settings, (target,), (Measurement(resources, occupancy(resources, 64), 64),))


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
    heading = f"seed {case.seed} as {'HIP' if hip else 'CUDA'}"
    if original.status:
        yield f"{heading}: the original fails: {original}\n{case.device}"
        return
    for (device, together), result in zip(variants.items(), rewritten, strict=True):
        signature = re.search(rf"{case.kernel}\(([^)]*)\)", device)[1]
        if wrong := case.overlapping.intersection(RESTRICTED.findall(signature)):
            problem = f"restrict on {', '.join(sorted(wrong))}, whose memory is reached otherwise"
        elif result != original:
            problem = f"fails: {result}" if result.status else "the results differ"
        else:
            continue
        diff = unified_diff(case.device.splitlines(True), device.splitlines(True), n=1000)
        yield f"{heading}: {_named(together)}: {problem}\n{''.join(list(diff)[3:])}"


def _named(candidates):
    return "; ".join(f"{c.rule} ({c.fix.summary})" for c in in_order(candidates))
