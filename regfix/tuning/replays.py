"""Holds the program at a launch of one of the source's kernels."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from regfix.replay.program import NotReplayableError
from regfix.replay.replayer import Replayer, Setup
from regfix.replay.trace import Launch
from regfix.toolchains.signature import parse_signature
from regfix.tuning.binary import Binary
from regfix.tuning.stopwatch import Stopwatch


@dataclass
class Replays:
    binary: Binary
    setup: Setup
    # The GPU's name, once a launch has been reached.
    card: str | None = None

    @contextmanager
    def at(self, launch: Launch) -> Iterator[Stopwatch]:
        """Raises NotReplayableError."""
        instance = self.binary.instance(launch.symbol)
        original = self.binary.original(instance).code
        if original.obstacle:
            raise NotReplayableError(original.obstacle)
        variables = self.binary.program_image(instance).variables
        parameters = parse_signature(instance.resources.name).parameters or ()
        with closing(Replayer(self.setup, launch, variables, parameters)) as replayer:
            stopwatch = Stopwatch(replayer, original)
            self.card = replayer.card
            yield stopwatch
