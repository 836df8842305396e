"""The outcome of one compile, and its form in the cache."""

from dataclasses import asdict, dataclass, field

from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target
from regfix.system import cache


@dataclass(frozen=True)
class Report:
    kernels: list[Resources] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The user's and the system's files that the compiler read; empty if it did not say.
    files: list[str] = field(default_factory=list)
    # The compiler's refusal.
    error: str | None = None


def load_report(key: str, target: Target) -> Report | None:
    """The stored report, if every file that went into it is as it was."""
    entry = cache.load(key)
    if entry is None or entry["contents"] != cache.contents_digest(entry["files"]):
        return None
    kernels = [Resources(**{**kernel, "target": target}) for kernel in entry["kernels"]]
    return Report(kernels, entry["notes"], entry["files"], entry["error"])


def store_report(key: str, report: Report, started_ns: int) -> None:
    contents = cache.contents_digest(report.files)
    # A file saved during the compile may not be the one that the compiler read.
    if report.files and not cache.changed_since(report.files, started_ns):
        cache.store(key, {**asdict(report), "contents": contents})
