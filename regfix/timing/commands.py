"""The user's commands. They come from the command line only, so they are no part of Settings."""

import math
import re
from dataclasses import dataclass

from regfix.errors import RegfixError
from regfix.system.process import Finished

# Fortran writes an exponent with D.
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?")


class CommandError(RegfixError):
    """One of the user's commands failed, hung, or printed no figure."""

    def __init__(self, cause: str, output: str = "") -> None:
        ending = "\n".join(output.rstrip().splitlines()[-15:])[-3000:]
        super().__init__(f"{cause}; its output ended:\n{ending}" if ending else cause)
        self.cause = cause


def require_success(option: str, done: Finished, time_limit: float) -> None:
    if done.timed_out:
        cause = f"timed out after {time_limit:g} s (--command-timeout) and was ended"
    elif done.status < 0:
        cause = f"was killed by signal {-done.status}"
    elif done.status:
        cause = f"failed with exit status {done.status}"
    else:
        return
    raise CommandError(f"{option} {cause}", done.output)


@dataclass(frozen=True)
class Commands:
    test: str | None = None
    build: str | None = None
    bench: str | None = None
    metric: str | None = None
    higher_is_better: bool = False
    time_limit: float = 600.0

    def __post_init__(self) -> None:
        for name in ("test", "build", "bench"):
            if (command := getattr(self, name)) is not None and not command.strip():
                raise RegfixError(f"--{name} is empty; give it a shell command")
        if self.build and not self:
            raise RegfixError("--build needs --bench or --test")
        if self.metric is not None and not self.bench:
            raise RegfixError("--bench-metric needs --bench")
        if self.higher_is_better and not self.metric:
            raise RegfixError("--higher-is-better needs --bench-metric")
        if not 0 < self.time_limit < math.inf:
            raise RegfixError("--command-timeout must be a positive number of seconds")
        try:
            re.compile(self.metric or "")
        except re.error as error:
            raise RegfixError(f"--bench-metric is not a regular expression: {error}") from None

    def __bool__(self) -> bool:
        return bool(self.test or self.bench)

    def figures(self, output: str) -> list[float]:
        """The number in each match of the metric: its first group that matched, or all of it."""
        matches = re.finditer(self.metric or "", output, re.MULTILINE)
        spans = dict.fromkeys(_whole_number(output, *_captured(match)) for match in matches)
        texts = [re.sub(r"(?<=[\d.])[dD]", "e", output[start:end]) for start, end in spans]
        if not texts:
            raise CommandError("--bench printed nothing that --bench-metric matches", output)
        try:
            figures = [float(text) for text in texts]
        except ValueError as error:
            raise CommandError(f"--bench-metric must capture only a number: {error}") from None
        if not 0 < sum(figures) < math.inf:
            raise CommandError(f"--bench-metric captured {sum(figures):g}, not a positive number")
        return figures


def _captured(match: re.Match[str]) -> tuple[int, int]:
    return match.span(next((n for n, text in enumerate(match.groups(), 1) if text), 0))


def _whole_number(output: str, start: int, end: int) -> tuple[int, int]:
    """`[\\d.]+` captures only a part of `9.5e-04`."""
    numbers = _NUMBER.finditer(output, output.rfind("\n", 0, start) + 1)
    first = next((number for number in numbers if number.end() > start), None)
    is_part = first and first.start() <= start < end <= first.end()
    return first.span() if first and is_part else (start, end)
