"""`regfix check`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from regfix.cli.options import FILES, FORMAT, RULES, option, with_run
from regfix.cli.run import Run
from regfix.cli.streams import Status, print_bytes, print_lines, tell
from regfix.engine.results import Checked
from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch, Patch
from regfix.plan.write import write_file, write_patch
from regfix.project.files import canonical
from regfix.project.history import Changes
from regfix.project.project import Project
from regfix.source.edit import Replacement

# A fix that had to wait for another is made in the next pass.
_MOST_PASSES = 5

Format = Literal["full", "concise", "json", "diff", "sarif", "github"]
Look = Callable[[Project, list[Path]], Checked]


@with_run(FILES, RULES)
def check(
    run: Run,
    fix: Annotated[bool, option("--fix", "Make the safe fixes.")] = False,
    diff_base: Annotated[
        str | None, option("--diff-base REV", "Only lines changed since this git revision.")
    ] = None,
    stdin_filename: Annotated[
        Path | None, option("--stdin-filename PATH", "Read the text of this file from stdin.")
    ] = None,
    export_fixes: Annotated[
        Path | None, option("--export-fixes FILE", "Write the fixes as clang-tidy's YAML.")
    ] = None,
    output_format: Annotated[Format, FORMAT] = "full",
) -> Status:
    """A quick pass with no compiler, for hooks and CI.

    Reports only what is nearly always worth fixing; --select widens that. Exits with 1 if a
    finding remains, 0 if none does, 2 on an error.
    """
    if stdin_filename:
        if [path for path in run.paths if str(path) != "-"]:
            raise RegfixError("give either paths or --stdin-filename, not both")
        run = replace(run, paths=[stdin_filename])
        buffers = {stdin_filename: sys.stdin.buffer.read()}
        project = Project(run.root, run.settings, buffers)
    else:
        project = run.project
    look = _looker(run, diff_base)
    checked = look(project, project.expand(run.wanted()))
    if export_fixes:
        from regfix.output.tidy import tidy_yaml

        write_file(export_fixes, tidy_yaml(checked))
    patch, fixed = checked.patch, 0
    if fix:
        project, checked, patch, fixed = _fix(project, checked, look)
    if fix and stdin_filename:
        _print_fixed_text(project, checked, patch, canonical(stdin_filename))
    else:
        if fixed:
            write_patch(patch, run.home)
        if fixed or checked.diagnostics or output_format in ("json", "sarif"):
            _print(project, checked, patch, fixed, output_format)
    tell("error", *checked.errors)
    return Status.ERROR if checked.errors else Status.FOUND if checked.diagnostics else Status.OK


def _looker(run: Run, diff_base: str | None) -> Look:
    changes = Changes(run.root, diff_base) if diff_base else None

    def look(project: Project, files: list[Path]) -> Checked:
        if changes:
            files = [file for file in files if file in project.buffers or changes.may_differ(file)]
        # Plain C++ passes without loading a parser or a rule.
        names_rules = run.settings.select or run.settings.ignore
        if not names_rules and all(_is_plain(project, file) for file in files):
            return Checked()
        from regfix.engine import check as engine

        keep = changes.filter(project.read) if changes else None
        return engine.check(project, files, keep=keep)

    return look


def _is_plain(project: Project, path: Path) -> bool:
    try:
        return project.unit(path) is None
    except RegfixError:
        return False


def _fix(project: Project, checked: Checked, look: Look) -> tuple[Project, Checked, Patch, int]:
    """Fixes in memory until nothing changes. Returns what remains, the patch, and a count."""
    originals: dict[Path, bytes] = {}
    errors, fixed = checked.errors, 0
    for _ in range(_MOST_PASSES):
        if not checked.patch:
            break
        originals = {file.path: file.before for file in checked.patch} | originals
        fixed += len(checked.fixed)
        buffers = project.buffers | {file.path: file.after for file in checked.patch}
        project = Project(project.root, project.settings, buffers)
        checked = look(project, sorted({found.span.path for found in checked.diagnostics}))
    patch = tuple(
        FilePatch(path, before, (Replacement(0, len(before), project.read(path)),))
        for path, before in sorted(originals.items())
    )
    return project, replace(checked, errors=[*errors, *checked.errors]), patch, fixed


def _print_fixed_text(project: Project, checked: Checked, patch: Patch, path: Path) -> None:
    from regfix.output.diagnostics import concise_lines, locate

    if others := [project.display(file.path) for file in patch if file.path != path]:
        raise RegfixError(f"a fix also changes {others[0]}, so it cannot be made on stdin")
    print_bytes(project.buffers[path])
    tell("warning", *concise_lines(locate(checked.diagnostics, project.read)))


def _print(project: Project, checked: Checked, patch: Patch, fixed: int, form: Format) -> None:
    from regfix.output import data, diagnostics, summary
    from regfix.output.screen import Screen
    from regfix.plan.diff import unified_diff

    findings = diagnostics.locate(checked.diagnostics, project.read)
    if form == "sarif":
        from regfix.output.sarif import sarif_document
        from regfix.registry import selected_rules

        rules = selected_rules(project.settings, quick=True)
        print(sarif_document(findings, checked.errors, rules, project.root))
    elif form == "json":
        records = [diagnostics.finding_record(finding) for finding in findings]
        print(data.document({"findings": records, "fixed": fixed, "errors": checked.errors}))
    elif form == "diff":
        print_bytes(unified_diff(patch, project.root))
    elif form == "github":
        print_lines(diagnostics.github_lines(findings, project.root))
    elif form == "concise":
        print_lines(diagnostics.concise_lines(findings))
    else:
        screen = Screen()
        diagnostics.show_diagnostics(screen, findings)
        screen.paragraph(summary.checked(checked, patch, fixed))
