"""The findings of `check` as SARIF 2.1.0."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from regfix import __version__
from regfix.output.data import Record
from regfix.output.diagnostics import Located, position, repository_name
from regfix.plan.patch import FilePatch
from regfix.rule import Rule

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def sarif_document(
    findings: Sequence[Located], errors: Sequence[str], rules: Sequence[Rule], root: Path
) -> str:
    notifications = [{"level": "error", "message": _message(error)} for error in errors]
    driver = {"name": "regfix", "version": __version__, "rules": list(map(_rule, rules))}
    invocation = {"executionSuccessful": not errors, "toolExecutionNotifications": notifications}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, root) for finding in findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: Rule) -> Record:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.doc, "markdown": rule.doc},
    }


def _result(finding: Located, root: Path) -> Record:
    span, change = finding.diagnostic.span, finding.diagnostic.change
    location = {
        "artifactLocation": _artifact(span.path, root),
        "region": _region(finding.data, span.start, span.end),
    }
    result: Record = {
        "ruleId": change.rule,
        "level": "warning",
        "message": _message(change.reason),
        "locations": [{"physicalLocation": location}],
    }
    if patch := finding.diagnostic.patch:
        assumed = f" (unsafe; assumes: {change.assumption})" if change.assumption else ""
        description = _message(change.summary + assumed)
        changes = [_artifact_change(file, root) for file in patch]
        result["fixes"] = [{"description": description, "artifactChanges": changes}]
    return result


def _artifact_change(file: FilePatch, root: Path) -> Record:
    replacements = [
        {
            "deletedRegion": _region(file.before, replacement.start, replacement.end),
            "insertedContent": {"text": replacement.text.decode("utf-8", "replace")},
        }
        for replacement in file.replacements
    ]
    return {"artifactLocation": _artifact(file.path, root), "replacements": replacements}


def _artifact(path: Path, root: Path) -> Record:
    return {"uri": quote(os.fsencode(repository_name(path, root))), "uriBaseId": "%SRCROOT%"}


def _region(data: bytes, start: int, end: int) -> Record:
    first, last = position(data, start), position(data, end)
    return {
        "startLine": first.line,
        "startColumn": first.column,
        "endLine": last.line,
        "endColumn": last.column,
    }


def _message(text: str) -> Record:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    escapes = {"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"}
    return {"text": text.translate(str.maketrans(escapes))}
