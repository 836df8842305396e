"""Hands the protocol's messages to the parts of the server."""

import gc
import os
import signal
from types import FrameType

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from regfix import __version__
from regfix.errors import RegfixError
from regfix.server import actions, annotations
from regfix.server.checking import Checker
from regfix.server.editor import Editor, Options, read_options
from regfix.server.measuring import Measurer
from regfix.server.optimising import Optimiser
from regfix.server.workspace import Workspace
from regfix.system.shutdown import shut_down, shut_down_on_signal


class Session:
    """All that the server knows, from `initialize` on."""

    def __init__(self, editor: Editor, options: Options) -> None:
        encoding = editor.server.workspace.position_encoding or "utf-16"
        self.editor = editor
        self.options = options
        self.workspace = Workspace(encoding, options.trusted_folders)
        self.checker = Checker(editor, self.workspace)
        self.measurer = Measurer(editor, self.workspace)
        self.optimiser = Optimiser(editor, self.workspace)
        self.actions = actions.Actions(editor, self.workspace, self.optimiser)

    def take_text(self, uri: str, version: int, text: str) -> None:
        if document := self.workspace.put(uri, version, text):
            for affected in self.checker.affected_by(document):
                self.checker.check(affected)

    def measure(self, uri: str) -> None:
        if self.options.measure and (document := self.workspace.documents.get(uri)):
            for affected in self.checker.affected_by(document):
                self.measurer.measure(affected)

    def close(self, uri: str) -> None:
        if document := self.workspace.documents.get(uri):
            _, *includers = self.checker.affected_by(document)
            del self.workspace.documents[uri]
            self.checker.forget(uri)
            self.measurer.forget(uri)
            self.optimiser.forget(uri)
            for includer in includers:
                self.checker.check(includer)

    def end(self) -> None:
        """Returns once every job has stopped."""
        for lane in (self.optimiser.lane, self.measurer.lane, *self.checker.lanes):
            lane.close()


class Server(LanguageServer):
    session: Session | None = None

    @property
    def started(self) -> Session:
        if self.session is None:
            raise RegfixError("the editor has not sent `initialize`")
        return self.session


# Whole texts: pygls counts a form feed as a line end when it applies a partial change.
server = Server("regfix", __version__, types.TextDocumentSyncKind.Full)


def serve() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, _terminate)
    shut_down_on_signal()
    # The protocol gets the real stdout to itself; whatever a rule prints goes to stderr.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.freeze()  # else each full collection walks the protocol's thousands of classes
    try:
        server.start_io(stdout=replies)
    finally:
        _end_jobs(0)


def _end_jobs(status: int) -> None:
    shut_down(status)
    if server.session:
        server.session.end()


def _terminate(number: int, _frame: FrameType | None) -> None:
    _end_jobs(128 + number)
    os._exit(128 + number)  # a normal exit would wait for the thread that reads stdin


@server.feature(types.INITIALIZE)
def initialize(ls: Server, params: types.InitializeParams) -> None:
    editor = Editor(ls)
    try:
        options = read_options(params.initialization_options)
    except RegfixError as error:
        editor.say(f"{error}; using the defaults", types.MessageType.Error)
        options = Options()
    ls.session = Session(editor, options)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    opened = params.text_document
    ls.started.take_text(opened.uri, opened.version, opened.text)
    ls.started.measure(opened.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    changed = params.text_document
    text = ls.workspace.get_text_document(changed.uri).source
    ls.started.take_text(changed.uri, changed.version, text)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.started.measure(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.started.close(params.text_document.uri)


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.CodeActionOptions([actions.QUICK_FIX, actions.FIX_ALL, actions.OPTIMISE]),
)
async def code_action(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    only = params.context.only
    # An editor asks by itself whenever the cursor moves; that can wait for a pause in typing.
    asked_by_itself = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
    fixes_all = bool(only) and actions.is_wanted(actions.FIX_ALL, only)
    uri = params.text_document.uri
    document = ls.started.workspace.documents.get(uri)
    findings = await ls.started.checker.full_findings(uri, hurry=fixes_all or not asked_by_itself)
    if findings is None or findings.document is not document:
        return []
    return list(ls.started.actions.at(findings, params.range, only))


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
async def code_lens(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    figures = await ls.started.measurer.for_lenses(params.text_document.uri)
    findings = await ls.started.checker.findings(params.text_document.uri)
    return list(annotations.lenses(findings, figures)) if findings else []


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    if findings := await ls.started.checker.findings(uri):
        offset = findings.document.positions.offset(params.position)
        return annotations.hover(findings, ls.started.measurer.figures.get(uri), offset)
    return None


@server.command(actions.OPTIMISE_COMMAND)
def optimise(ls: Server, uri: str, kernel: str) -> None:
    ls.started.optimiser.start(uri, kernel)


@server.command(actions.CANCEL_COMMAND)
def cancel(ls: Server, uri: str, kernel: str) -> None:
    ls.started.optimiser.cancel(uri, kernel)


@server.command(actions.APPLY_PATCH_COMMAND)
async def apply_patch(ls: Server, uri: str, kernel: str) -> None:
    await ls.started.editor.carry_out(ls.started.optimiser.apply(uri, kernel))


@server.command(actions.APPLY_FIX_COMMAND)
async def apply_fix(ls: Server, number: int) -> None:
    await ls.started.editor.carry_out(ls.started.actions.apply_fix(number))
