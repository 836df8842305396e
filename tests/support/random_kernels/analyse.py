"""Finds the safe fixes in a file of random kernels."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from support.rules import program_of

from regfix.engine.candidates import Inspector, candidates_of, device_functions
from regfix.gpu.architectures import parse_target
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Measurement, Resources
from regfix.registry import all_rules, selected_rules
from regfix.rule import Context
from regfix.semantic.function import Role
from regfix.semantic.program import Program


@dataclass
class Analysis:
    text: str
    program: Program
    # For each case, where its code starts and its safe fixes.
    starts: list[int]
    candidates: list[list]
    # Rules that broke down.
    faults: list[str]
    # Functions that the rules left alone.
    skipped: list[str]


def analyse(folder, text, cases, hip, select=()):
    # A rule that is named also reports what is too small to matter.
    select = select or tuple(rule.name for rule in all_rules() if not rule.opt_in)
    program = program_of(folder, text, select=select)
    inspector = Inspector(program.project, lambda _: True)
    rules = selected_rules(program.project.settings)
    starts = [heading.end() for heading in re.finditer(r"(?m)^// \d+\n", text)]
    candidates, skipped, unseen = [[] for _ in cases], [], set(cases)
    for function in device_functions(program, program.unit.path):
        index = bisect_right(starts, function.span.start) - 1
        case = cases[index]
        context = _context(program.project.settings, hip, case)
        found = candidates_of(function, inspector.findings(function, rules, context))
        found += [part for candidate in found for part in candidate.simpler[:2]]
        candidates[index] += [candidate for candidate in found if not candidate.fix.assumption]
        if obstacle := inspector.obstacle(function):
            skipped.append(f"{case.title(hip)}: {function.name} was not analysed: {obstacle}")
        if function.role is Role.KERNEL:
            unseen.discard(case)
    skipped += [f"{case.title(hip)}: no kernel was found" for case in cases if case in unseen]
    return Analysis(text, program, starts, candidates, inspector.faults, skipped)


def _context(settings, hip, case):
    target = parse_target("gfx90a" if hip else "sm_90")
    if not case.spills:
        return Context(settings, (target,), timed=case.is_timed)
    resources = Resources(
        target, "", "", 128, spill_bytes=96, scratch_bytes=256, simd_width=64 if hip else 32
    )
    measurement = Measurement(resources, occupancy(resources, 64), 64)
    return Context(settings, (target,), (measurement,), case.is_timed)
