"""Runs the `regfix` command, and lays out the files that it works on."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from regfix.cli import main

# For the tests that need a process of its own.
PROGRAM = (sys.executable, "-m", "regfix")

CUBE = """\
__global__ void cube(double* out, const double* in) {
    double x = in[threadIdx.x];
    out[threadIdx.x] = pow(x, 3.0);
}
"""
HIP = "#include <hip/hip_runtime.h>\n"


@dataclass(frozen=True)
class Done:
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()

    @property
    def json(self):
        return json.loads(self.stdout)


def regfix(folder, *arguments, stdin=b""):
    """In this process, which saves the start-up of the interpreter and of libclang."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        chdir(folder),
        redirect_stdout(out),
        redirect_stderr(err),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        patch("signal.signal"),
        patch.dict("os.environ", COLUMNS="80"),
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            out.flush()
            assert "a fault in regfix" not in err.getvalue(), err.getvalue()
            return Done(ended.code, out.buffer.getvalue(), err.getvalue())
    raise AssertionError("regfix gave no exit code")


def lay_out(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def database(folder, *entries):
    """Writes `compile_commands.json`. Each entry is a file, and its command up to `-c`."""
    listed = [
        {"directory": str(folder), "file": file, "command": f"{command} -c {file}"}
        for file, command in entries
    ]
    return lay_out(folder, {"compile_commands.json": json.dumps(listed)})


def snapshot(folder):
    """Every file outside `.regfix` and `.git`, with its bytes."""
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not {".regfix", ".git"} & set(path.relative_to(folder).parts)
    }


def git(folder, *arguments, stdin=None):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    command = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="surrogateescape")


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "A step")
