"""The kernels of a build log."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from regfix.engine.logged import VENDORS, LogEntry
from regfix.output import words
from regfix.output.data import Record
from regfix.output.screen import Screen
from regfix.project.files import display
from regfix.toolchains.logs import LoggedKernel


def show_log(screen: Screen, entries: Sequence[LogEntry]) -> None:
    # Those that need attention come last, where the eye lands.
    for entry in sorted(entries, key=lambda entry: bool(entry.advice)):
        kernel = entry.kernel
        screen.gap()
        screen.paragraph(words.short_name(kernel.name), style="bold")
        if places := _places(entry):
            screen.paragraph(" or ".join(places), indent=2, style="cyan")
        if kernel.message:
            screen.paragraph(kernel.message, f"{_origin(kernel)}  ", indent=2)
        else:
            screen.phrases(_figures(kernel), f"{_origin(kernel)}  ", indent=2)
        for advice in entry.advice:
            screen.paragraph(advice, indent=2, style="yellow")
    screen.gap()
    troubled = sum(bool(entry.advice) for entry in entries)
    screen.line(f"{words.count(len(entries), 'report')} in the log; {troubled} to act on.")


def log_lines(entries: Sequence[LogEntry]) -> Iterator[str]:
    for entry in entries:
        kernel = entry.kernel
        said = kernel.message or ", ".join(_figures(kernel))
        name = f"{words.short_name(kernel.name)} ({_origin(kernel)})"
        line = ": ".join([*_places(entry)[:1], name, said])
        yield ". ".join([line, " ".join(entry.advice)]) if entry.advice else line


def log_record(entry: LogEntry) -> Record:
    kernel = entry.kernel
    return asdict(kernel) | {
        "target": kernel.target and kernel.target.name,
        "sources": [{"file": display(path), "line": line} for path, line in entry.places],
        "advice": entry.advice,
    }


def _places(entry: LogEntry) -> list[str]:
    logged = [f"{entry.kernel.file}:{entry.kernel.line}"] if entry.kernel.file else []
    return [f"{display(path)}:{line}" for path, line in entry.places] or logged


def _origin(kernel: LoggedKernel) -> str:
    return f"{kernel.tool} for {kernel.target.name}" if kernel.target else kernel.tool


def _figures(kernel: LoggedKernel) -> list[str]:
    terms = words.TERMS[VENDORS[kernel.tool]]
    forms = {
        "GRF mode {}": kernel.grf_mode,
        "SIMD {}": kernel.simd_width,
        "{} " + terms.registers: kernel.registers,
        "{} AGPRs": kernel.agprs,
        "{} SGPRs": kernel.sgprs,
        "{} " + terms.waves: kernel.waves,
        "{} B spilled": kernel.spill_bytes,
        "about {} registers spilled": kernel.spilled_registers,
        "{} SGPRs spilled": kernel.sgpr_spills,
        "{} B " + terms.scratch: kernel.scratch_bytes,
        "{} B " + terms.shared: kernel.shared_bytes,
    }
    return [form.format(value) for form, value in forms.items() if value]
