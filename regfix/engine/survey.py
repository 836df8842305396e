"""Compiles units as they stand, and ties what the compiler reports to the source."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from regfix.analysis.launch.shape import block_sizes
from regfix.dialects import program_of
from regfix.engine.kernel_map import functors, layered_functions, owners
from regfix.engine.results import Outcome
from regfix.engine.workers import Workers
from regfix.engine.workload import measured_as_launched, workload_of
from regfix.errors import MissingCompilerError, RegfixError
from regfix.gpu.resources import Measurement, Resources
from regfix.gpu.targets import Target
from regfix.project.project import Project
from regfix.project.scan import Sign
from regfix.project.unit import Unit
from regfix.search.kernel import Kernel, measured
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Function
from regfix.semantic.kernel_names import own_runners
from regfix.semantic.program import Program
from regfix.system.pool import Pool
from regfix.toolchains.signature import parse_signature
from regfix.toolchains.toolbox import NO_EDITS, Edits, Toolbox


@dataclass(frozen=True, eq=False)
class Survey:
    program: Program
    targets: tuple[Target, ...]
    kernels: tuple[Kernel, ...]
    # Kernels with no function in the user's files: a library's, or made by a macro.
    strays: tuple[Measurement, ...]

    def is_users(self, stray: Measurement) -> bool:
        """Whether a stray kernel is outside every library's namespace."""
        scopes = parse_signature(stray.resources.name).scopes
        if not scopes:
            return True
        opening = re.compile(rb"\bnamespace\s+%s\b[\w\s:]*\{" % re.escape(scopes[0].encode()))
        paths = self.program.paths_naming(scopes[0])
        return any(opening.search(self.program.file(path).code) for path in paths)


class Surveyor:
    def __init__(self, project: Project, toolbox: Toolbox | None = None) -> None:
        self.project = project
        self.toolbox = toolbox or Toolbox(project)
        # The compiler and its version, by target name.
        self.compilers: dict[str, str] = {}
        self._surveys: dict[Unit, Survey | RegfixError] = {}

    @property
    def units(self) -> list[Unit]:
        return sorted(self._surveys, key=repr)

    def survey(self, unit: Unit) -> Survey | RegfixError:
        """The fault is returned, not raised, since one unit must not stop the others."""
        if unit not in self._surveys:
            try:
                self._surveys[unit] = self._survey(unit)
            except RegfixError as error:
                self._surveys[unit] = error
        return self._surveys[unit]

    def survey_all(
        self, units: Sequence[Unit], workers: Workers, outcome: Outcome
    ) -> tuple[list[Survey], list[Unit]]:
        """The surveys, and the units that have no compiler. Faults go into `outcome`."""
        surveys, without_compiler = [], []
        for unit, survey in zip(units, workers.map("Compiling", self.survey, units), strict=True):
            if isinstance(survey, Survey):
                surveys.append(survey)
            elif isinstance(survey, MissingCompilerError):
                without_compiler.append(unit)
                outcome.notes.append(str(survey))
            else:
                outcome.errors.append(str(survey))
        return surveys, without_compiler

    def measure(self, unit: Unit, view: Edits = NO_EDITS) -> list[Resources]:
        """The kernels of an edited view of the unit, for all of its targets."""
        own = {path: view[path] for path in (unit.path, *unit.headers) if path in view}
        targets = self.toolbox.targets(unit)
        with Pool(max(len(targets), 1)) as pool:
            reports = pool.map(lambda target: self.toolbox.measure(unit, target, own), targets)
            return [resources for report in reports for resources in report]

    def _survey(self, unit: Unit) -> Survey:
        program = program_of(self.project, unit)
        # Parsing refuses what is past our limits before a compiler is given it.
        if any(map(program.language.is_kernel, program.functions)) or _has_device_code(program):
            return self._compiled(program)
        try:
            return self._compiled(program)
        except RegfixError as error:
            gist = " ".join(str(error).splitlines()[:2])
            self.toolbox.note(f"Passed over a file that shows no kernel: {gist}")
            return Survey(program, (), (), ())

    def _compiled(self, program: Program) -> Survey:
        unit = program.unit
        targets = self.toolbox.targets(unit)
        for target in targets:
            self.compilers[target.name] = self.toolbox.compiler(unit, target)
        with Pool(1) as pool:
            compiling = pool.submit(self.measure, unit)
            # Clang reads the launches while the compiler works.
            for kernel in program.kernels:
                block_sizes(kernel)
            compiled = compiling.result()
        owner_of = owners(program, compiled)
        grouped: dict[Function, list[Resources]] = defaultdict(list)
        strays = []
        for resources in sorted(compiled, key=lambda r: (r.name, targets.index(r.target))):
            if owner := owner_of.get(resources.name):
                grouped[owner].append(resources)
            else:
                strays.append(measured(resources, self.project.settings.block_size))
        layered = layered_functions(program, compiled)
        ordered = sorted(grouped, key=lambda kernel: kernel.span)
        measured_kernels = (_kernel(each, grouped[each], layered) for each in ordered)
        return Survey(program, targets, tuple(measured_kernels), tuple(strays))


def _has_device_code(program: Program) -> bool:
    """A kernel may be made by a macro, or be a library's, running the user's device code."""
    words = ("__global__", "__device__", "operator", "parallel_for", "single_task", "nd_launch")
    has_launch = Sign.KERNEL in program.project.signs(program.unit.path)
    return has_launch or any(program.paths_naming(word) for word in words)


def _kernel(
    kernel: Function, compiled: list[Resources], layered: Mapping[str, list[Function]]
) -> Kernel:
    plain = (each.name for each in compiled if not layered.get(each.name))
    roots = [kernel, *(function for name in plain for function in functors(kernel.program, name))]
    functions = dict.fromkeys(function for root in roots for function in reach(root))
    # Not all that a layer's template reaches, which is every other body too.
    functions |= dict.fromkeys(f for each in compiled for f in layered.get(each.name, ()))
    # The launches of the project's own layer are those of its kernel.
    runners = own_runners(kernel)
    launched = runners[0] if len(runners) == 1 else kernel
    before = tuple(measured_as_launched(resources, launched) for resources in compiled)
    return Kernel(kernel, partial(workload_of, launched), before, tuple(functions))
