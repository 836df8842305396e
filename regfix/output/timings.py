"""What `tune` measured, in words."""

from collections.abc import Iterator

from regfix.engine.results import Outcome, Profile, Timing
from regfix.output import words
from regfix.output.screen import Screen

REPLAYED = "all kernels together, by replay,"
_MOST_ROWS = 10
_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))

Row = tuple[str, str, str, str]


def duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= each[1]), _UNITS[-1])
    return f"{seconds / size:.{3 if seconds / size < 999.5 else 10}g} {unit}"


def kernel_lines(timing: Timing | None) -> Iterator[str]:
    if timing and timing.speed_up:
        yield words.speed_up(timing.speed_up, "it")
        yield _results(timing)
    if timing and timing.tried:
        ending = "" if timing.speed_up else ", and none held up as faster"
        variants = words.count(len(timing.tried) - 1, "distinct variant")
        yield f"{variants} timed{ending}"


def overall(outcome: Outcome) -> str | None:
    profile = outcome.profile
    if not (profile and profile.speed_up):
        return None
    return words.speed_up(profile.speed_up, REPLAYED)


def heading(profile: Profile) -> str:
    total = duration(sum(timing.seconds for _, timing in profile.kernels))
    return f"Kernel time of the run: {total}" + (f" on {profile.card}" if profile.card else "")


def rows(profile: Profile) -> list[Row]:
    """Each kernel's share, time, launches and name."""
    shown, rest = list(profile.kernels[:_MOST_ROWS]), [t for _, t in profile.kernels[_MOST_ROWS:]]
    if rest:
        launches, seconds = sum(t.launches for t in rest), sum(t.seconds for t in rest)
        summed = Timing(launches, seconds, sum(t.share for t in rest))
        shown.append((words.count(len(rest), "more kernel"), summed))
    return [
        (
            f"{t.share:.1%}",
            duration(t.seconds),
            f"{t.launches:,} launch{'es' * (t.launches != 1)}",
            name,
        )
        for name, t in shown
    ]


def show_profile(screen: Screen, profile: Profile) -> None:
    screen.line((heading(profile), "bold"))
    table = rows(profile)
    widths = [max(len(row[column]) for row in table) for column in range(3)]
    for *figures, name in table:
        screen.line(
            *(f"  {text:>{width}}" for text, width in zip(figures, widths, strict=True)),
            f"  {name}",
        )


def _results(timing: Timing) -> str:
    if timing.difference is None:
        return "it left the same bits"
    noise = f"; two runs of the original differ by {timing.noise:.2g}" if timing.noise else ""
    return f"its results differ by {timing.difference:.2g}, as a relative norm{noise}"
