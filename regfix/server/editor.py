"""What the editor can do, what its user has allowed, and how things are said to it."""

import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from regfix.errors import RegfixError


@dataclass(frozen=True)
class Options:
    """From `initializationOptions`, which the user sets and a repository does not."""

    trusted_folders: tuple[Path, ...] = ()
    measure: bool = True


def read_options(given: object) -> Options:
    if not given:  # Lua sends an empty table as a list
        return Options()
    if not isinstance(given, dict):
        raise RegfixError("the initialization options must be an object")
    if unknown := sorted(set(given) - {"trustedFolders", "measure"}):
        raise RegfixError(f"unknown option `{unknown[0]}`; the options are trustedFolders, measure")
    folders, measure = given.get("trustedFolders") or [], given.get("measure", True)
    if not isinstance(folders, list) or not all(map(_is_absolute, folders)):
        raise RegfixError("`trustedFolders` must be a list of absolute paths")
    if not isinstance(measure, bool):
        raise RegfixError("`measure` must be true or false")
    return Options(tuple(Path(folder).expanduser().resolve() for folder in folders), measure)


def _is_absolute(folder: object) -> bool:
    """A relative path would trust whichever repository the editor was started in."""
    return isinstance(folder, str) and (folder.startswith("~/") or Path(folder).is_absolute())


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self._said: set[str] = set()

    def can(self, capability: str) -> bool:
        """Any part of the dotted path may be missing."""
        found: object = self.server.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return bool(found)

    @property
    def checks_versions(self) -> bool:
        """Neovim announces only the second, which implies the first."""
        signs = ("document_changes", "resource_operations")
        return any(self.can(f"workspace.workspace_edit.{name}") for name in signs)

    def workspace_edit(self, edits: Sequence[types.TextDocumentEdit]) -> types.WorkspaceEdit:
        if self.checks_versions:
            return types.WorkspaceEdit(document_changes=edits)
        return types.WorkspaceEdit(
            changes={
                file.text_document.uri: [e for e in file.edits if isinstance(e, types.TextEdit)]
                for file in edits
            }
        )

    async def apply(self, edits: Sequence[types.TextDocumentEdit], label: str) -> None:
        answer = await self.server.workspace_apply_edit_async(
            types.ApplyWorkspaceEditParams(self.workspace_edit(edits), label)
        )
        if not answer.applied:
            reason = answer.failure_reason or "no reason"
            raise RegfixError(f"the editor refused the edit: {reason}")

    async def carry_out(self, command: Awaitable[None]) -> None:
        """The user who asked is told why it failed, however often that is."""
        try:
            await command
        except RegfixError as error:
            self.say(str(error), types.MessageType.Error)

    def say(self, text: str, level: types.MessageType = types.MessageType.Info) -> None:
        self.server.window_show_message(types.ShowMessageParams(level, _message(text)))

    def warn_once(self, text: str) -> None:
        """For what would else be said at every keystroke."""
        if text not in self._said:
            self._said.add(text)
            self.say(text, types.MessageType.Warning)

    async def ask(self, text: str, yes: str, no: str) -> bool:
        choices = [types.MessageActionItem(yes), types.MessageActionItem(no)]
        answer = await self.server.window_show_message_request_async(
            types.ShowMessageRequestParams(types.MessageType.Info, _message(text), choices)
        )
        return answer is not None and answer.title == yes

    def publish(self, uri: str, found: list[types.Diagnostic], version: int | None = None) -> None:
        params = types.PublishDiagnosticsParams(uri, found, version)
        self.server.text_document_publish_diagnostics(params)

    def log(self, text: str) -> None:
        self.server.window_log_message(types.LogMessageParams(types.MessageType.Log, text))

    def report_failure(self, error: BaseException) -> None:
        if isinstance(error, RegfixError):
            self.warn_once(str(error))
        else:
            self.log("".join(traceback.format_exception(error)))
            self.warn_once(f"internal error ({type(error).__name__}); the log has the details")


def _message(text: str) -> str:
    """VS Code makes a link, even to a command, of `[words](target)` in a message."""
    return "regfix: " + text.replace("](", "] (")
