"""Ties the kernels that ran to the source, and refuses a program that was built from another."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from regfix.engine.survey import Survey
from regfix.errors import RegfixError
from regfix.gpu.resources import Measurement, Resources
from regfix.gpu.targets import Target
from regfix.project.files import display
from regfix.project.observed import Observed
from regfix.project.unit import Unit
from regfix.replay.trace import Launch, Trace
from regfix.replay.vendor import Backend, Image, Loadable
from regfix.search.kernel import Kernel, measured
from regfix.source.edit import Span
from regfix.system.once import Once
from regfix.toolchains.signature import parse_signature
from regfix.toolchains.symbols import demangle, stable_symbol
from regfix.toolchains.toolbox import NO_EDITS, Edits, Toolbox
from regfix.tuning.sampling import total_seconds


@dataclass(frozen=True, eq=False)
class Instance:
    """A compiled kernel of the source that ran."""

    kernel: Kernel
    # As the survey has it.
    resources: Resources
    # In the program.
    symbol: str

    @property
    def unit(self) -> Unit:
        return self.kernel.function.program.unit

    @property
    def place(self) -> Span:
        return self.kernel.function.span


class Binary:
    def __init__(
        self,
        trace: Trace,
        surveys: Sequence[Survey],
        backend: Backend,
        toolbox: Toolbox,
        target: Target,
    ) -> None:
        self._trace = trace
        self._backend = backend
        self._toolbox = toolbox
        self._target = target
        self._compiled: Once[list[Loadable]] = Once()
        self._names = demangle(map(stable_symbol, trace.kernels))
        every = [launch for traced in trace.kernels.values() for launch in traced.launches]
        self.ranks = sorted({launch.process.rank for launch in every})
        # Those of the one rank that is tuned, by symbol.
        self.launches: dict[str, list[Launch]] = defaultdict(list)
        for launch in every:
            if launch.process.rank == self.ranks[0]:
                self.launches[launch.symbol].append(launch)
        self.seconds = sum(map(total_seconds, self.launches.values()))
        self._longest = {
            stable_symbol(symbol): max(launches, key=lambda launch: launch.seconds)
            for symbol, launches in self.launches.items()
        }
        by_symbol = defaultdict(list)
        for kernel in (kernel for survey in surveys for kernel in survey.kernels):
            for each in kernel.before:
                by_symbol[each.resources.symbol].append((kernel, each.resources))
        # A header's kernel is in each unit that includes it.
        self._candidates = {
            symbol: [Instance(*pair, symbol) for pair in by_symbol[stable_symbol(symbol)]]
            for symbol in trace.kernels
        }
        self._unknown = [symbol for symbol, found in self._candidates.items() if not found]
        ours = self._candidates.keys() - self._unknown
        loaded = (backend.read_image(path.read_bytes()) for path in trace.images)
        self._images = [image for image in loaded if not ours.isdisjoint(image.instructions)]
        self._require_same_signatures(surveys)

    @cached_property
    def symbols_at(self) -> dict[Span, list[str]]:
        """The compiled kernels of each kernel of the source that ran."""
        found = defaultdict(list)
        for symbol, candidates in self._candidates.items():
            for place in dict.fromkeys(each.place for each in candidates):
                found[place].append(symbol)
        return dict(found)

    def name(self, symbol: str) -> tuple[str, ...]:
        """With its namespaces."""
        return parse_signature(self._names[stable_symbol(symbol)]).qualified

    def is_ambiguous(self, symbol: str) -> bool:
        return len({each.place for each in self._candidates[symbol]}) > 1

    def instance(self, symbol: str) -> Instance:
        """Raises RegfixError unless the program has the machine code that the source gives."""
        candidates = self._candidates[symbol]
        if found := next((each for each in candidates if self._image_of(each)), None):
            return found
        raise self._stale(candidates[0].kernel, "other machine code")

    def program_image(self, instance: Instance) -> Image:
        image = self._image_of(instance)
        assert image
        return image

    def compile(self, unit: Unit, view: Edits) -> list[Loadable]:
        return self._backend.compile(self._toolbox, unit, self._target, view)

    def loadable(self, instance: Instance, view: Edits = NO_EDITS) -> Loadable | None:
        """Each view of a unit is compiled once for all its kernels."""
        unit = instance.unit
        own = {path: view[path] for path in (unit.path, *unit.headers) if path in view}
        found = self._compiled.get((unit, *own.items()), lambda: self.compile(unit, own))
        return next((each for each in found if each.symbol == instance.resources.symbol), None)

    def original(self, instance: Instance) -> Loadable:
        loadable = self.loadable(instance)
        assert loadable
        return loadable

    def reads(self, symbol: str, paths: Collection[Path]) -> bool:
        """Whether any of these files goes into this kernel's unit."""
        units = (each.unit for each in self._candidates[symbol])
        return any(path in paths for unit in units for path in (unit.path, *unit.headers))

    def observed(self, symbols: Sequence[str]) -> Observed:
        """Over all ranks, and with the instantiations that only other files may have made."""
        namesakes = (each for each in self._unknown if self.name(each) == self.name(symbols[0]))
        traced = [self._trace.kernels[symbol] for symbol in (*symbols, *namesakes)]
        counts = {each.parameters for each in traced}
        launches = [launch for each in traced for launch in each.launches]
        # The arguments of a graph's launches are not seen.
        is_whole = len(counts) == 1 and all(launch.ordinal is not None for launch in launches)
        return Observed(
            len(launches),
            max(launch.threads for launch in launches),
            counts.pop() if is_whole else None,
            frozenset(pair for each in traced for pair in each.sharing),
            frozenset(pair for each in traced for pair in each.equal),
        )

    def as_launched(self, measurement: Measurement) -> Measurement:
        """With the block and the dynamic shared memory of its longest launch."""
        resources = measurement.resources
        longest = self._longest.get(resources.symbol)
        return at_launch(resources, longest) if longest else measurement

    def _image_of(self, instance: Instance) -> Image | None:
        code = self.original(instance).code
        ours = code.image.instructions[code.symbol]
        for image in self._images:
            theirs = image.instructions.get(instance.symbol)
            if theirs and self._backend.is_same_build(ours, theirs, instance.unit):
                return image
        return None

    def _require_same_signatures(self, surveys: Sequence[Survey]) -> None:
        """A kernel of its name ran with other parameters, and only this file has that name."""
        ran = set(map(self.name, self._unknown))
        known = self.symbols_at
        for kernel in (kernel for survey in surveys for kernel in survey.kernels):
            signature = parse_signature(kernel.before[0].resources.name)
            is_missing = kernel.function.span not in known and not signature.template_arguments
            if is_missing and signature.qualified in ran and _is_only_namesake(kernel):
                raise self._stale(kernel, "other parameters")

    def _stale(self, kernel: Kernel, difference: str) -> RegfixError:
        function, target = kernel.function, self._target
        compiler = self._toolbox.compiler(function.program.unit, target)
        return RegfixError(
            f"the program was not built from these sources and flags: its `{function.name}` has "
            f"{difference} than {display(function.file.path)} gives with {compiler} for "
            f"{target.name}. Rebuild it for {target.name}, or give regfix the build's flags with "
            "-p or after --, and its compiler with --compiler"
        )


def _is_only_namesake(kernel: Kernel) -> bool:
    function, program = kernel.function, kernel.function.program
    naming = set(program.project.mentions(function.name))
    return naming <= set(program.paths) and len(program.functions_named(function.name)) == 1


def at_launch(resources: Resources, launch: Launch) -> Measurement:
    return measured(replace(resources, dynamic_shared_bytes=launch.dynamic_bytes), launch.threads)
