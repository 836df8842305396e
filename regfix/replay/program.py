"""The user's program, run as it was given with our library in it."""

import math
import selectors
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from regfix.errors import RegfixError
from regfix.replay.channel import Channel, Command, DriverError, LostError
from regfix.replay.trace import Launch, Process, Trace, read_trace
from regfix.system.cancel import checkpoint, is_cancelled
from regfix.system.pool import Pool
from regfix.system.process import run
from regfix.timing.commands import CommandError, require_success

# About two million launches.
MOST_TRACE_BYTES = 64 << 20
# The innermost launcher's comes first.
_RANK_VARIABLES = (
    *("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID"),
    *("MV2_COMM_WORLD_RANK", "FLUX_TASK_RANK", "SLURM_PROCID"),
)
_TICK_SECONDS = 0.05
_DYING_SECONDS = 10.0

# The commands for a process that has just started; none leaves it alone.
Orders = Callable[[Process], Sequence[Command]]


class NotReplayableError(Exception):
    """Its argument is a clause that can follow "because"."""


class Program:
    """A run goes on from one stop to the next, and starts afresh only where it has to."""

    def __init__(
        self, command: str, environment: Mapping[str, str], time_limit: float, folder: Path
    ) -> None:
        self._command = command
        self._environment = environment
        self._time_limit = time_limit
        self._folder = folder
        self._planned: set[Launch] = set()
        self._ahead: dict[tuple[Process, str, int | None], Launch] = {}
        self._run: _Run | None = None
        self._held: Channel | None = None

    def trace(self) -> Trace:
        files: dict[Process, Path] = {}

        def orders(process: Process) -> list[Command]:
            files[process] = self._folder / f"trace-{process.rank}-{process.number}"
            files[process].touch()
            return [("trace", files[process])]

        with closing(_Run(self._command, self._environment, orders)) as running:
            cut_short = self._follow(running, files.values())
        trace = read_trace(files, cut_short)
        if not trace.kernels:
            what = f"was ended {cut_short}, and had" if cut_short else "ended, and"
            raise CommandError(f"--run {what} launched no kernel on this machine", running.output)
        return trace

    @contextmanager
    def stopping_at(self, launches: Collection[Launch]) -> Iterator[None]:
        """Within it these can be reached. After it the program is ended."""
        self._planned = set(launches)
        with closing(self):
            yield

    def reach(self, launch: Launch) -> Channel:
        """The program waits just before this launch, until it is asked for another."""
        if launch in self._ahead.values() and (channel := self._advance(launch)):
            return channel
        self.close()
        self._ahead = {each[:3]: each for each in self._planned}
        self._run = _Run(self._command, self._environment, self._stops)
        if channel := self._advance(launch):
            return channel
        raise NotReplayableError("its launch did not come again when the program was rerun")

    def close(self) -> None:
        if self._run:
            self._run.close()
        self._run, self._held, self._ahead = None, None, {}

    def _follow(self, running: "_Run", files: Collection[Path]) -> str | None:
        deadline = time.monotonic() + self._time_limit
        for _ in running.events():
            if time.monotonic() > deadline:
                return f"after {self._time_limit:g} s (--command-timeout)"
            if sum(file.stat().st_size for file in files) > MOST_TRACE_BYTES:
                return "after about two million launches"
        require_success("--run", running.result(), self._time_limit)
        return None

    def _stops(self, process: Process) -> list[Command]:
        own = (each for each in self._ahead.values() if each.process == process)
        return [("stop", each.symbol, each.ordinal) for each in own]

    def _advance(self, launch: Launch) -> Channel | None:
        assert self._run
        if self._held:
            self._held.resume()
        self._held, deadline = None, time.monotonic() + self._time_limit
        for event in self._run.events():
            if event:
                process, channel, (_, symbol, ordinal) = event
                if self._ahead.pop((process, symbol, int(ordinal))) == launch:
                    self._held = channel
                    return channel
                channel.resume()
            if time.monotonic() > deadline:
                break
        self.close()
        return None


class _Run:
    def __init__(self, command: str, environment: Mapping[str, str], orders: Orders) -> None:
        self.output = ""
        self._orders = orders
        self._started: Counter[int] = Counter()
        self._channels: list[Channel] = []
        self._exits = exits = ExitStack()
        # The path of a socket has at most 107 bytes, which TMPDIR might use up.
        folder = exits.enter_context(tempfile.TemporaryDirectory(prefix="regfix-", dir="/tmp"))
        self._server = exits.enter_context(socket.socket(socket.AF_UNIX))
        self._server.bind(path := f"{folder}/socket")
        self._server.listen(socket.SOMAXCONN)
        self._selector = exits.enter_context(selectors.DefaultSelector())
        self._selector.register(self._server, selectors.EVENT_READ)
        self._pool = Pool(1)
        variables = {**environment, "REGFIX_SOCKET": path}
        self._future = self._pool.submit(run, command, Path.cwd(), math.inf, variables)
        self.result = self._future.result

    def events(self) -> Iterator[tuple[Process, Channel, list[str]] | None]:
        """What the processes say, and None now and then, until the program is over."""
        while not self._future.done():
            checkpoint()
            for key, _ in self._selector.select(_TICK_SECONDS):
                if key.data is None:
                    self._greet(Channel(self._server.accept()[0]))
                    continue
                process, channel = key.data
                try:
                    yield process, channel, channel.hear()
                except LostError:
                    self._selector.unregister(channel)
            yield None
        self.output = self.result().output

    def close(self) -> None:
        with self._exits:
            self._pool.cancel()
            wait([self._future], _DYING_SECONDS)
            for channel in self._channels:
                channel.close(0 if is_cancelled() else _DYING_SECONDS)

    def _greet(self, channel: Channel) -> None:
        self._channels.append(channel)
        with suppress(LostError):
            ranks = channel.ask_all([("getenv", name) for name in _RANK_VARIABLES])
            rank = next((int(words[0]) for words in ranks if words), 0)
            process = Process(rank, self._started[rank])
            self._started[rank] += 1
            try:
                if orders := self._orders(process):
                    channel.ask_all([*orders, ("subscribe",)])
            except DriverError as error:
                raise RegfixError(
                    f"cannot watch the program's launches: {error}; no other profiler may be "
                    "attached, and the driver must be no older than the toolkit"
                ) from None
            channel.resume()
            self._selector.register(channel, selectors.EVENT_READ, (process, channel))
