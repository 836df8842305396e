"""Code actions. Each is complete when it is listed, so no editor has to resolve one."""

from collections.abc import Iterator, Sequence
from itertools import count

from lsprotocol import types

from regfix.engine.describe import laid_out
from regfix.engine.results import Diagnostic
from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch, Patch
from regfix.server import wording
from regfix.server.checking import Findings, describe
from regfix.server.editor import Editor
from regfix.server.optimising import Optimiser
from regfix.server.outline import Kernel
from regfix.server.suppression import suppression
from regfix.server.workspace import Document, Workspace

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.regfix"
OPTIMISE = "refactor.rewrite.regfix"

OPTIMISE_COMMAND = "regfix.optimise"
CANCEL_COMMAND = "regfix.cancel"
APPLY_PATCH_COMMAND = "regfix.applyPatch"
APPLY_FIX_COMMAND = "regfix.applyFix"

_MOST_HELD_FIXES = 256


def is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(not asked or f"{kind}.".startswith(f"{asked}.") for asked in only)


class Actions:
    def __init__(self, editor: Editor, workspace: Workspace, optimiser: Optimiser) -> None:
        self._editor = editor
        self._workspace = workspace
        self._optimiser = optimiser
        self._held: dict[int, Patch] = {}
        self._numbers = count()

    def at(
        self, findings: Findings, selection: types.Range, only: Sequence[str] | None
    ) -> Iterator[types.CodeAction]:
        document = findings.document
        first, last = selection.start.line, selection.end.line
        start, end = document.positions.line(first)[0], document.positions.line(last)[1]
        here = [d for d in findings.diagnostics if d.span.start <= end and start <= d.span.end]
        if is_wanted(QUICK_FIX, only):
            yield from self._quick_fixes(document, here)
        if findings.safe_fixes and is_wanted(FIX_ALL, only):
            yield from self._editing("Apply all safe regfix fixes", FIX_ALL, findings.safe_fixes)
        kernel = findings.outline.kernel_at(document.positions.offset(selection.start))
        if kernel and is_wanted(OPTIMISE, only):
            yield self._search_action(document, kernel)

    async def apply_fix(self, number: int) -> None:
        if number not in self._held:
            raise RegfixError("that fix is no longer on offer; ask for it again")
        await self._editor.apply(self._workspace.edits(self._held.pop(number)), "regfix")

    def _quick_fixes(
        self, document: Document, diagnostics: list[Diagnostic]
    ) -> Iterator[types.CodeAction]:
        for diagnostic in diagnostics:
            if diagnostic.patch and (fix := diagnostic.change.fix):
                title = wording.fix_title(diagnostic.change)
                for action in self._editing(
                    title, QUICK_FIX, laid_out(diagnostic.patch, fix.edits)
                ):
                    action.diagnostics = [describe(document, diagnostic)]
                    action.is_preferred = not diagnostic.change.assumption
                    yield action
        for diagnostic in {(d.change.rule, d.change.line): d for d in diagnostics}.values():
            rule = diagnostic.change.rule
            comment = suppression(document.data, document.positions, diagnostic.span.start, rule)
            patch = (FilePatch(document.path, document.data, (comment,)),)
            for action in self._editing(f"Suppress {rule} on this line", QUICK_FIX, patch):
                action.diagnostics = [describe(document, diagnostic)]
                yield action

    def _editing(self, title: str, kind: str, patch: Patch) -> Iterator[types.CodeAction]:
        """Nothing, if the patch cannot be made as things stand."""
        try:
            edits = self._workspace.edits(patch)
        except RegfixError as error:
            self._editor.log(str(error))
            return
        action = types.CodeAction(title, kind)
        if self._editor.checks_versions and all(e.text_document.version is not None for e in edits):
            action.edit = self._editor.workspace_edit(edits)
        else:  # nothing would stop a stale edit, so the server looks again when it is chosen
            action.command = types.Command(title, APPLY_FIX_COMMAND, arguments=[self._hold(patch)])
        yield action

    def _hold(self, patch: Patch) -> int:
        number = next(self._numbers)
        self._held[number] = patch
        self._held.pop(number - _MOST_HELD_FIXES, None)
        return number

    def _search_action(self, document: Document, kernel: Kernel) -> types.CodeAction:
        if self._optimiser.is_searching(document.uri, kernel.name):
            title, name = f"Stop optimising {kernel.name}", CANCEL_COMMAND
        elif outcome := self._optimiser.proposal(document, kernel.name):
            title, name = f"Apply the patch for {wording.gains(outcome)}", APPLY_PATCH_COMMAND
        else:
            title, name = f"Optimise this kernel ({kernel.name})", OPTIMISE_COMMAND
        command = types.Command(title, name, arguments=[document.uri, kernel.name])
        return types.CodeAction(title, OPTIMISE, command=command)
