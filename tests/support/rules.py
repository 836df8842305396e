"""Runs one rule on a source text, with no compiler."""

from dataclasses import dataclass
from pathlib import Path

from regfix import dialects
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.registry import rule_named
from regfix.rule import Context, Finding
from regfix.semantic.function import Role
from regfix.semantic.instances import obstacle_of
from regfix.semantic.program import Program
from regfix.source.edit import apply_edits


def program_of(folder, source, name="kernel.cu", others=None, **settings):
    """Writes `source` and the `others`, by name, into `folder`, which becomes the project."""
    for file, content in {name: source, **(others or {})}.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    project = Project(folder, Settings(**settings))
    return dialects.program_of(project, project.unit(folder / name))


@dataclass
class Found:
    program: Program
    findings: list[Finding]

    @property
    def fixes(self):
        return [fix for finding in self.findings for fix in finding.fixes]

    @property
    def safe_fixes(self):
        return [fix for fix in self.fixes if fix.assumption is None]

    def rewritten(self, *fixes, path: Path | None = None):
        """The file with `fixes` made; by default, the first safe fix of every finding."""
        path = path or self.program.unit.path
        if not fixes:
            safe = ([fix for fix in f.fixes if fix.assumption is None] for f in self.findings)
            fixes = [alternatives[0] for alternatives in safe if alternatives]
        edits = [edit for fix in fixes for edit in fix.edits if edit.span.path == path]
        return apply_edits(self.program.project.read(path), edits).decode("latin-1")


def run_rule(
    rule, folder, source, *, targets=(), measurements=(), unknown=(), timed=False, **options
):
    """Only the functions named in `unknown` may defy analysis, so no test passes emptily."""
    program = program_of(folder, source, **options)
    context = Context(program.project.settings, tuple(targets), tuple(measurements), timed)
    on_device = [f for f in program.functions if f.role is not Role.HOST]
    obstacles = {f.name: why for f in on_device if (why := obstacle_of(f))}
    assert obstacles.keys() == set(unknown), obstacles
    functions = [f for f in on_device if not obstacle_of(f)]
    return Found(program, [x for f in functions for x in rule_named(rule).find(f, context)])
