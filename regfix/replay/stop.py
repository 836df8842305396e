"""The program, held at a launch: any kernel runs from the memory as it was there."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from regfix.replay.channel import Channel, Command, DriverError
from regfix.replay.difference import Sums, relative_norm
from regfix.replay.program import NotReplayableError
from regfix.replay.regions import Region, regions_at, variables_in
from regfix.replay.vendor import Code, Image
from regfix.system import cache

_ALIGNMENT = 256

# The bytes of a region from the first that differs to the last.
Extent = tuple[int, int]


@dataclass(frozen=True)
class Function:
    handle: str
    # Where its module keeps the variables.
    addresses: Mapping[Region, int]

    def address(self, region: Region) -> int:
        return self.addresses.get(region, region.address)


class Stop:
    """Between any two calls, the program's memory is as the program left it."""

    def __init__(
        self,
        channel: Channel,
        folder: Path,
        helpers: Image,
        variables: Mapping[str, str],
        parameters: Sequence[str],
    ) -> None:
        self._channel = channel
        self._folder = folder
        self._modules: dict[Image, tuple[str, dict[Region, int]]] = {}
        module, handle = channel.ask("begin", self._file(helpers))
        self.original = Function(handle, {})
        cache_bytes, *name = channel.ask("card")
        self.card, self._cache_bytes = " ".join(name), int(cache_bytes)
        self._regions = regions_at(channel, variables_in(channel, module, variables), parameters)
        self._saved = self._copies(self._regions)
        self._expected = self._saved
        self._written: dict[Region, Extent] = {}

    def expect(self, seconds: float) -> None:
        """Runs the program's own kernel, and keeps what it leaves for `check`."""
        self._channel.ask_all([("run", self.original.handle), ("wait",)], seconds)
        self._written = {r: extent for r, (extent, _) in self._compare(self.original).items()}
        self._regions = [r for r in self._regions if r in self._written or not r.is_remote]
        try:
            self._expected = self._saved | self._copies(list(self._written))
        finally:
            self._channel.ask_all([*self._restoring(self.original, self._written), ("wait",)])

    def load(self, code: Code) -> Function:
        if code.image not in self._modules:
            self._modules[code.image] = self._load_module(code.image)
        module, addresses = self._modules[code.image]
        (handle,) = self._channel.ask("function", module, code.symbol)
        return Function(handle, addresses)

    def check(
        self, function: Function, cold: bool, seconds: float
    ) -> tuple[float, dict[Region, float]]:
        """Its duration, and the norm of the difference in each region whose bits differ."""
        commands = [*self._evicting(cold), ("run", function.handle), ("wait",)]
        (duration,) = self._durations(commands, 1, seconds)
        found = self._compare(function)
        for region, ((start, end), _) in found.items():
            low, high = self._written.get(region, (start, end))
            self._written[region] = min(low, start), max(high, end)
        self._channel.ask_all([*self._restoring(function, self._written), ("wait",)])
        return duration, {r: relative_norm(sums, r.element) for r, (_, sums) in found.items()}

    def time(self, function: Function, count: int, cold: bool, seconds: float) -> list[float]:
        """Only for one that `check` has seen, which shows what there is to restore."""
        once = [*self._evicting(cold), ("run", function.handle)]
        once += self._restoring(function, self._written)
        return self._durations([*once * count, ("wait",)], count, seconds)

    def is_sound(self) -> bool:
        """A fault ends the context; a launch that was only refused does not."""
        try:
            self._channel.ask("wait")
        except DriverError:
            return False
        return True

    def leave(self) -> None:
        """A timed run of a racy kernel may have written where no checked one did."""
        everything = {region: (0, region.size) for region in self._written}
        self._channel.ask_all([*self._restoring(self.original, everything), ("wait",)])

    def _load_module(self, image: Image) -> tuple[str, dict[Region, int]]:
        """Its variables get the values of the program's."""
        (module,) = self._channel.ask("load", self._file(image))
        own = variables_in(self._channel, module, image.variables)
        found = ((region, own.get(region.variable or "")) for region in self._regions)
        twins = {region: each[0] for region, each in found if each and each[1] == region.size}
        self._channel.ask_all([("copy", at, self._saved[r], r.size) for r, at in twins.items()])
        return module, {region: at for region, at in twins.items() if not region.is_passed}

    def _durations(self, commands: list[Command], count: int, seconds: float) -> list[float]:
        *_, words = self._channel.ask_all(commands, seconds)
        if len(words) != count:
            raise NotReplayableError(f"{count} launches of it gave {len(words)} timings")
        return [max(int(word), 1) / 1e9 for word in words]

    def _compare(self, function: Function) -> dict[Region, tuple[Extent, Sums]]:
        commands = [
            ("compare", function.address(r), self._expected[r], r.size) for r in self._regions
        ]
        answers = zip(self._regions, self._channel.ask_all(commands), strict=True)
        return {
            region: ((int(words[0]), int(words[1])), Sums(*map(float, words[2:])))
            for region, words in answers
            if words
        }

    def _restoring(self, function: Function, extents: Mapping[Region, Extent]) -> list[Command]:
        return [
            ("copy", address + start, self._saved[region] + start, end - start)
            for region, (start, end) in extents.items()
            for address in dict.fromkeys((region.address, function.address(region)))
        ]

    def _evicting(self, cold: bool) -> list[Command]:
        return [("compare", self._filler, self._filler, 2 * self._cache_bytes)] if cold else []

    @cached_property
    def _filler(self) -> int:
        return self._allocate(2 * self._cache_bytes)

    def _copies(self, regions: Sequence[Region]) -> dict[Region, int]:
        *offsets, total = accumulate(_aligned(regions), initial=0)
        base = self._allocate(total) if regions else 0
        copies = {region: base + offset for region, offset in zip(regions, offsets, strict=True)}
        self._channel.ask_all([("copy", at, r.address, r.size) for r, at in copies.items()])
        return copies

    def _allocate(self, size: int) -> int:
        try:
            return int(self._channel.ask("allocate", size)[0])
        except DriverError:
            lack = f"the GPU has too little memory free for a copy of its data ({size >> 20} MiB)"
            raise NotReplayableError(lack) from None

    def _file(self, image: Image) -> Path:
        path = self._folder / cache.digest(image.data)
        path.write_bytes(image.data)
        return path


def _aligned(regions: Iterable[Region]) -> Iterable[int]:
    return (-(-region.size // _ALIGNMENT) * _ALIGNMENT for region in regions)
