"""Findings in clang-tidy's YAML, which `clang-apply-replacements` and review bots read."""

import yaml

from regfix.engine.results import Checked, Diagnostic
from regfix.output.data import Record


def tidy_yaml(checked: Checked) -> bytes:
    """Only the fixes that `--fix` would make carry replacements, so all of them go together."""
    taken: list[tuple[str, int, int]] = []
    records: list[Record] = []
    for diagnostic in checked.diagnostics:
        replacements = _replacements(diagnostic, taken) if diagnostic in checked.fixed else []
        message = {
            "Message": diagnostic.change.reason,
            "FilePath": str(diagnostic.span.path),
            "FileOffset": diagnostic.span.start,
            "Replacements": replacements,
        }
        name = f"regfix-{diagnostic.change.rule}"
        records.append({"DiagnosticName": name, "DiagnosticMessage": message, "Level": "Warning"})
    main = str(checked.diagnostics[0].span.path) if checked.diagnostics else ""
    document = {"MainSourceFile": main, "Diagnostics": records}
    return yaml.safe_dump(
        document, explicit_start=True, explicit_end=True, sort_keys=False, width=1 << 30
    ).encode()


def _replacements(diagnostic: Diagnostic, taken: list[tuple[str, int, int]]) -> list[Record]:
    """None where the format cannot carry the fix: it lies inside another, or is not UTF-8."""
    edits = [(str(file.path), edit) for file in diagnostic.patch for edit in file.replacements]
    if any(
        path == other and edit.start < end and start < edit.end
        for path, edit in edits
        for other, start, end in taken
    ):
        return []
    try:
        texts = [edit.text.decode() for _, edit in edits]
    except UnicodeDecodeError:
        return []
    taken += [(path, edit.start, edit.end) for path, edit in edits]
    return [
        {
            "FilePath": path,
            "Offset": edit.start,
            "Length": edit.end - edit.start,
            "ReplacementText": text,
        }
        for (path, edit), text in zip(edits, texts, strict=True)
    ]
