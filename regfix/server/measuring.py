"""The figures of each open document's kernels, compiled when it is opened or saved."""

from dataclasses import dataclass

from regfix.engine.report import report
from regfix.engine.results import Outcome
from regfix.gpu.resources import Measurement
from regfix.project.project import Project
from regfix.server.background import Lane, Tasks
from regfix.server.editor import Editor
from regfix.server.outline import Kernel, outline
from regfix.server.trust import UntrustedProject
from regfix.server.workspace import Document, Snapshot, Workspace


@dataclass(frozen=True)
class Figures:
    # The text that was compiled.
    document: Document
    outcome: Outcome
    by_key: dict[str, tuple[Measurement, ...]]

    def of(self, kernel: Kernel) -> tuple[Measurement, ...]:
        return self.by_key.get(kernel.key, ())


class Measurer:
    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor = editor
        self._workspace = workspace
        self.lane = Lane()
        self._tasks = Tasks(editor.report_failure)
        self._refreshes = editor.can("workspace.code_lens.refresh_support")
        self.figures: dict[str, Figures] = {}

    def measure(self, document: Document) -> None:
        self._tasks.start(document.uri, self._measure(self._workspace.snapshot(document)))

    def forget(self, uri: str) -> None:
        self._tasks.cancel(uri)
        self.figures.pop(uri, None)

    async def for_lenses(self, uri: str) -> Figures | None:
        """An editor that cannot be told to ask again is answered when the compiler has finished."""
        if not self._refreshes:
            await self._tasks.wait(uri)
        return self.figures.get(uri)

    async def _measure(self, snapshot: Snapshot) -> None:
        project, figures = await self.lane.run(lambda: _compile(snapshot))
        self.figures[snapshot.document.uri] = figures
        tell_of_run(self._editor, project, figures.outcome)
        if self._refreshes:
            self._editor.server.workspace_code_lens_refresh(None)


def tell_of_run(editor: Editor, project: Project, outcome: Outcome) -> None:
    for text in (*outcome.notes, *outcome.errors):
        editor.log(text)
    if isinstance(project, UntrustedProject) and project.withheld and outcome.kernels:
        editor.warn_once(
            f"{project.root} is not a trusted folder, so figures are measured without "
            f"{', '.join(sorted(project.withheld))}. Trust it in the editor's settings "
            "(trustedFolders) to use them."
        )


def _compile(snapshot: Snapshot) -> tuple[Project, Figures]:
    document, project = snapshot.document, snapshot.project()
    wanted = document.path.exists() and not project.excluded(document.path)
    kernels = outline(project, document.path).kernels if wanted else ()
    outcome = report(project, [document.path]) if kernels else Outcome()
    by_line = {each.line: each.before for each in outcome.kernels if each.path == document.path}
    by_key = {kernel.key: by_line.get(kernel.line, ()) for kernel in kernels}
    return project, Figures(document, outcome, by_key)
