"""The user's commands. They come from the command line only, so they are no part of Settings."""

import math
import re
from dataclasses import dataclass

from regfix.errors import RegfixError


class CommandError(RegfixError):
    """One of the user's commands failed, hung, or printed no figure."""

    def __init__(self, cause: str, output: str = "") -> None:
        ending = "\n".join(output.rstrip().splitlines()[-15:])[-3000:]
        super().__init__(f"{cause}; its output ended:\n{ending}" if ending else cause)
        self.cause = cause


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
        texts = [next(filter(None, match.groups()), match[0]) for match in matches]
        if not texts:
            raise CommandError("--bench printed nothing that --bench-metric matches", output)
        try:
            figures = [float(text) for text in texts]
        except ValueError as error:
            raise CommandError(f"--bench-metric must capture only a number: {error}") from None
        if not 0 < sum(figures) < math.inf:
            raise CommandError(f"--bench-metric captured {sum(figures):g}, not a positive number")
        return figures
