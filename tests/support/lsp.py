"""A small editor that talks to the real `regfix server` process."""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

REGFIX = Path(sys.executable).parent / "regfix"
PATIENCE = 240

MODERN = {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
    "window": {"workDoneProgress": True},
}
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def index_of(text, position, encoding="utf-16"):
    codec, width = CODECS[encoding]
    start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))][position["line"]]
    return start + len(text[start:].encode(codec)[: position["character"] * width].decode(codec))


def text_in(text, where, encoding="utf-16"):
    return text[index_of(text, where["start"], encoding) : index_of(text, where["end"], encoding)]


def edited(text, edits, encoding="utf-16"):
    original = text
    for edit in reversed(edits):
        start, end = (index_of(original, edit["range"][at], encoding) for at in ("start", "end"))
        text = text[:start] + edit["newText"] + text[end:]
    return text


def line_of(text, words):
    return len(re.findall(r"\r\n|\r|\n", text[: text.index(words)]))


class Client:
    def __init__(self, folder, capabilities=MODERN, environment=None, **options):
        self.process = subprocess.Popen(
            [REGFIX, "server"],
            cwd=folder,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        # What has arrived and has not been waited for.
        self.unread = []
        self._arriving = queue.Queue()
        self._ids = itertools.count()
        self._versions = {}
        threading.Thread(target=self._read, daemon=True).start()
        self.capabilities = self.request(
            "initialize", capabilities=capabilities, initializationOptions=options
        )["capabilities"]
        self.notify("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        return self.result_of(self.ask(method, **params))

    def ask(self, method, **params):
        self._send(id=(number := next(self._ids)), method=method, params=params or None)
        return number

    def result_of(self, number):
        reply = self._wait(lambda message: "method" not in message and message["id"] == number)
        assert "error" not in reply, reply
        return reply["result"]

    def answer(self, request, result=None):
        self._send(id=request["id"], result=result)

    def expect(self, method, accept=lambda params: True):
        return self._wait(lambda each: each.get("method") == method and accept(each.get("params")))

    def said(self, words):
        """The next message to the user that holds these words."""
        shown = self.expect("window/showMessage", lambda params: words in params["message"])
        return shown["params"]["message"]

    def open(self, path, text):
        self._versions[path] = 1
        document = {"uri": path.as_uri(), "languageId": "cpp", "version": 1, "text": text}
        self.notify("textDocument/didOpen", textDocument=document)

    def change(self, path, text):
        self._versions[path] += 1
        document = {"uri": path.as_uri(), "version": self._versions[path]}
        self.notify(
            "textDocument/didChange", textDocument=document, contentChanges=[{"text": text}]
        )

    def save(self, path):
        self.notify("textDocument/didSave", textDocument={"uri": path.as_uri()})

    def diagnostics(self, path):
        """The next that are published for the newest version."""
        wanted = (path.as_uri(), self._versions[path])
        published = self.expect(
            "textDocument/publishDiagnostics", lambda p: (p["uri"], p.get("version")) == wanted
        )
        return published["params"]["diagnostics"]

    def actions(self, path, line, **context):
        cursor = {"line": line, "character": 0}
        return self.request(
            "textDocument/codeAction",
            textDocument={"uri": path.as_uri()},
            range={"start": cursor, "end": cursor},
            context={"diagnostics": [], **context},
        )

    def action(self, path, line, title):
        actions = self.actions(path, line)
        matching = [action for action in actions if action["title"].startswith(title)]
        assert matching, [action["title"] for action in actions]
        return matching[0]

    def execute(self, action):
        """Returns the request's number, since the server may first ask something itself."""
        command = action["command"]
        return self.ask(
            "workspace/executeCommand", command=command["command"], arguments=command["arguments"]
        )

    def lenses(self, path):
        lenses = self.request("textDocument/codeLens", textDocument={"uri": path.as_uri()})
        return {lens["range"]["start"]["line"]: lens["command"]["title"] for lens in lenses}

    def hover(self, path, text, words):
        line = line_of(text, words)
        position = {"line": line, "character": text.split("\n")[line].index(words)}
        hover = self.request(
            "textDocument/hover", textDocument={"uri": path.as_uri()}, position=position
        )
        return hover and hover["contents"]["value"]

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def _read(self):
        with self.process.stdout as stream:
            while header := b"".join(itertools.takewhile(bytes.strip, stream)):
                length = re.search(rb"Content-Length: (\d+)", header)[1]
                self._arriving.put(json.loads(stream.read(int(length))))
        self._arriving.put(None)

    def _wait(self, accept):
        while (found := next(filter(accept, self.unread), None)) is None:
            try:
                message = self._arriving.get(timeout=PATIENCE)
            except queue.Empty:
                message = None
            assert message, f"the server ended or fell silent after {self.unread}"
            assert "internal error" not in str(message.get("params")), self.unread
            self.unread.append(message)
        self.unread.remove(found)
        return found
