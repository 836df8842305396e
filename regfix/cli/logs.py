"""`regfix report --from-log`."""

import codecs
from pathlib import Path

from regfix.cli.run import Run
from regfix.cli.streams import Status, print_lines, read_input, tell
from regfix.engine.logged import report_log
from regfix.errors import RegfixError
from regfix.output import data, logs
from regfix.output.screen import Screen


def report_from_log(run: Run, log: Path, form: str) -> Status:
    raw = read_input(log)
    # PowerShell redirects to UTF-16.
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = raw.decode("utf-16" if wide else "utf-8-sig", "replace")
    entries, errors = report_log(run.project, text, run.paths)
    if mixed := sorted({entry.kernel.name for entry in entries if entry.kernel.is_tangled}):
        errors.append(
            f"{log}: the lines of parallel compiles are mixed, so no figures are shown for "
            f"{', '.join(mixed)}; build with one job, or with `make --output-sync`"
        )
    entries = [entry for entry in entries if not entry.kernel.is_tangled]
    if not entries and not mixed:
        asked = f" that matches {', '.join(run.settings.kernel)}" if run.settings.kernel else ""
        raise RegfixError(
            f"{log}: reports on no kernel{asked}; build with -Xptxas -v for NVIDIA or "
            "-Rpass-analysis=kernel-resource-usage for AMD, and keep standard error"
        )
    if form == "json":
        print(data.document({"kernels": list(map(logs.log_record, entries)), "errors": errors}))
    elif form == "concise":
        print_lines(logs.log_lines(entries))
    else:
        logs.show_log(Screen(), entries)
    tell("error", *errors)
    return Status.ERROR if errors else Status.OK
