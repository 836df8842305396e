"""The socket to the library in one process of the user's program."""

import os
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress

Command = Sequence[object]

# For a command that runs no kernel.
PATIENCE_SECONDS = 60.0
# Commands are sent in bursts that neither end can block on.
_BURST = 200


class DriverError(Exception):
    """The driver refused a command. Its argument is the error's name."""


class LostError(Exception):
    """The process has ended, or does not answer."""


class HungError(LostError):
    pass


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lines = connection.makefile("rb")

    def fileno(self) -> int:
        return self._connection.fileno()

    def ask(self, *words: object, seconds: float = PATIENCE_SECONDS) -> list[str]:
        return self.ask_all([words], seconds)[0]

    def ask_all(
        self, commands: Sequence[Command], seconds: float = PATIENCE_SECONDS
    ) -> list[list[str]]:
        """The words of each answer, which may take `seconds`."""
        answers = []
        for start in range(0, len(commands), _BURST):
            self._send(burst := commands[start : start + _BURST])
            answers += [self.hear(seconds) for _ in burst]
        if failed := next((words for status, *words in answers if status != "ok"), None):
            raise DriverError(" ".join(failed))
        return [words for _, *words in answers]

    def hear(self, seconds: float = PATIENCE_SECONDS) -> list[str]:
        self._connection.settimeout(seconds)
        try:
            line = self._lines.readline()
        except TimeoutError:
            raise HungError from None
        except OSError:
            raise LostError from None
        if not line.endswith(b"\n"):
            raise LostError
        return os.fsdecode(line).split()

    def resume(self) -> None:
        with suppress(LostError):
            self._send([["go"]])

    def close(self, seconds: float = 0.0) -> None:
        """A process that was killed closes its end as it gives up the GPU."""
        with suppress(OSError), self._connection, self._lines:
            self._connection.settimeout(seconds)
            while self._connection.recv(1 << 16):
                pass

    def _send(self, commands: Iterable[Command]) -> None:
        lines = (" ".join(map(str, words)) + "\n" for words in commands)
        try:
            self._connection.sendall(os.fsencode("".join(lines)))
        except OSError:
            raise LostError from None
