"""Searches for one kernel's patch in the background, and offers it with its figures."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass

from lsprotocol import types

from regfix.engine.results import Outcome, Progress
from regfix.engine.suggest import suggest
from regfix.errors import RegfixError
from regfix.plan.evidence import Evidence, evidence_for
from regfix.project.files import display
from regfix.project.project import Project
from regfix.server import wording
from regfix.server.background import Lane, Tasks
from regfix.server.editor import Editor
from regfix.server.measuring import tell_of_run
from regfix.server.workspace import Document, Snapshot, Workspace


@dataclass(frozen=True)
class Proposal:
    document: Document
    project: Project
    outcome: Outcome
    evidence: Evidence


class Optimiser:
    """Keeps one search, or its proposal, for each document and kernel name."""

    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor = editor
        self._workspace = workspace
        self.lane = Lane()
        self._searches = Tasks(editor.report_failure)
        self._questions = Tasks(editor.report_failure)
        self._proposals: dict[str, Proposal] = {}

    def start(self, uri: str, kernel: str) -> None:
        if uri not in self._workspace.documents:
            raise RegfixError(f"{uri} is not open")
        if not self.is_searching(uri, kernel):
            snapshot = self._workspace.snapshot(self._workspace.documents[uri])
            self._searches.start(_key(uri, kernel), self._search(snapshot, kernel))

    def is_searching(self, uri: str, kernel: str) -> bool:
        return _key(uri, kernel) in self._searches

    def cancel(self, uri: str, kernel: str) -> None:
        self._searches.cancel(_key(uri, kernel))

    def forget(self, uri: str) -> None:
        prefix = _key(uri, "")
        self._searches.cancel_all(prefix)
        self._questions.cancel_all(prefix)
        self._proposals = {k: v for k, v in self._proposals.items() if not k.startswith(prefix)}

    def proposal(self, document: Document, kernel: str) -> Outcome | None:
        found = self._proposals.get(_key(document.uri, kernel))
        return found.outcome if found and found.document.data == document.data else None

    async def apply(self, uri: str, kernel: str) -> None:
        proposal = self._proposals.pop(_key(uri, kernel), None)
        if proposal is None:
            raise RegfixError(f"there is no patch for {kernel}; optimise it again")
        # The editor's text stands in for the disk's in the files that were read.
        root, texts = proposal.project.root, proposal.project.texts()
        found = await asyncio.to_thread(proposal.evidence.difference, root, texts)
        self._workspace.require_unchanged(texts)
        if found:
            raise RegfixError(f"{display(found[0])} {found[1]} since the edit was worked out")
        edits = self._workspace.edits(proposal.outcome.patch)
        await self._editor.apply(edits, f"Optimise {kernel}")

    async def _search(self, snapshot: Snapshot, kernel: str) -> None:
        async with self._progress(f"Optimising {kernel}") as report:
            try:
                proposal = await self.lane.run(lambda: _suggest(snapshot, kernel, report))
            except RegfixError as error:
                self._editor.say(str(error), types.MessageType.Error)
                return
        tell_of_run(self._editor, proposal.project, proposal.outcome)
        uri, outcome = snapshot.document.uri, proposal.outcome
        if outcome.errors:
            self._editor.say(outcome.errors[0], types.MessageType.Error)
        elif not outcome.patch:
            self._editor.say(wording.nothing_found(kernel, outcome))
        else:
            self._proposals[_key(uri, kernel)] = proposal
            self._questions.start(_key(uri, kernel), self._offer(uri, kernel, outcome))

    async def _offer(self, uri: str, kernel: str, outcome: Outcome) -> None:
        if await self._editor.ask(wording.offer(outcome), "Apply", "Not now"):
            await self._editor.carry_out(self.apply(uri, kernel))

    @contextlib.asynccontextmanager
    async def _progress(self, title: str) -> AsyncIterator[Progress | None]:
        """Shows a progress bar, whose cancel button cancels the running task."""
        if not self._editor.can("window.work_done_progress"):
            self._editor.say(f"{title}...")
            yield None
            return
        bars, token = self._editor.server.work_done_progress, str(uuid.uuid4())
        await bars.create_async(token)
        bars.begin(token, types.WorkDoneProgressBegin(title=title, cancellable=True))
        if task := asyncio.current_task():
            bars.tokens[token].add_done_callback(lambda _: task.cancel())
        loop, shown, is_open = asyncio.get_running_loop(), "", True

        def report(doing: str) -> None:
            nonlocal shown
            if is_open and doing != shown:
                shown = doing
                bars.report(token, types.WorkDoneProgressReport(cancellable=True, message=doing))

        def relay(doing: str, _done: int, _total: int) -> None:
            """The search calls it on its own thread."""
            loop.call_soon_threadsafe(report, doing)

        try:
            yield relay
        finally:
            is_open = False
            bars.end(token, types.WorkDoneProgressEnd())


def _suggest(snapshot: Snapshot, kernel: str, progress: Progress | None) -> Proposal:
    if not snapshot.document.path.exists():
        raise RegfixError("a compiler needs the file to exist; save it, then try again")
    project = snapshot.project(kernel=(kernel,), verify=True)
    outcome = suggest(project, [snapshot.document.path], progress)
    evidence = evidence_for(project.root, outcome.patch, project)
    return Proposal(snapshot.document, project, outcome, evidence)


def _key(uri: str, kernel: str) -> str:
    return f"{uri} {kernel}"
