"""The outcome of one compile, and its form in the cache."""

from dataclasses import asdict, dataclass, field

from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target
from regfix.gpu.work import Work
from regfix.project import lookups
from regfix.project.unit import Unit
from regfix.system import cache


@dataclass(frozen=True)
class Report:
    kernels: list[Resources] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The user's and the system's files that the compiler read; empty if it did not say.
    files: list[str] = field(default_factory=list)
    # The compiler's refusal.
    error: str | None = None
    # The headers that those files ask for.
    wanted: list[str] = field(default_factory=list)

    def surroundings(self, unit: Unit) -> str:
        """Changes with any file that went into it, and with any that now would."""
        return cache.contents_digest(self.files) + lookups.visible(self.wanted, unit)


def load_report(key: str, unit: Unit, target: Target) -> Report | None:
    """The stored report, if all that went into it is as it was."""
    if (entry := cache.load(key)) is None:
        return None
    kernels = [
        Resources(**{**kernel, "target": target, "work": kernel["work"] and Work(**kernel["work"])})
        for kernel in entry["kernels"]
    ]
    report = Report(kernels, entry["notes"], entry["files"], entry["error"], entry["wanted"])
    return report if entry["surroundings"] == report.surroundings(unit) else None


def store_report(key: str, unit: Unit, report: Report, started_ns: int) -> None:
    surroundings = report.surroundings(unit)
    # A file saved during the compile may not be the one that the compiler read.
    if report.files and not cache.changed_since(report.files, started_ns):
        cache.store(key, {**asdict(report), "surroundings": surroundings})
