"""A signal ends a command or the server, and a cancel a job, however busy a rule is."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.command import CUBE, HIP, PROGRAM, lay_out
from support.lsp import Client

HANG_SECONDS = 60
RULE = """
import pathlib, subprocess, sys
from regfix.api import rule
from regfix.system.cancel import checkpoint

@rule("spin", "Never ends.", quick=True)
def spin(function, context):
    if function.name not in ("polite", "deaf"):
        return []
    child = subprocess.Popen(["sleep", "600"], start_new_session=True, stderr=subprocess.DEVNULL)
    pathlib.Path("new").write_text(str(child.pid))
    pathlib.Path("new").rename("started")
    try:
        while True:
            if function.name == "polite":
                checkpoint()
    finally:
        child.kill()
        pathlib.Path("unwound").touch()
"""


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def child_has_ended(folder):
    try:
        return psutil.Process(int((folder / "started").read_text())).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def with_rule(tmp_path):
    """The environment in which the rule is installed."""
    files = {
        "spinning.py": RULE,
        "spin-1.dist-info/METADATA": "Name: spin\nVersion: 1\n",
        "spin-1.dist-info/entry_points.txt": "[regfix.rules]\nspin = spinning:spin\n",
    }
    return {"PYTHONPATH": str(lay_out(tmp_path, files))}


@pytest.mark.parametrize(
    ("kernel", "number"), [("polite", signal.SIGINT), ("deaf", signal.SIGTERM)]
)
def test_a_signal_ends_a_command_whose_worker_is_busy(tmp_path, with_rule, kernel, number):
    source = HIP + CUBE.replace("cube", kernel)
    process = subprocess.Popen(
        [*PROGRAM, "apply", "k.hip", "--arch", "gfx90a"],
        cwd=lay_out(tmp_path, {"k.hip": source}),
        env=os.environ | with_rule,
        stderr=subprocess.PIPE,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until((tmp_path / "started").exists)
        process.send_signal(number)
        assert process.communicate(timeout=HANG_SECONDS)[1] == b"error: interrupted\n"
    finally:
        process.kill()
    assert process.returncode == 2
    assert (tmp_path / "unwound").exists() is (kernel == "polite")
    assert (tmp_path / "k.hip").read_text() == source
    wait_until(lambda: child_has_ended(tmp_path))


@pytest.mark.parametrize("how", ["closed", "newer text"])
def test_an_abandoned_check_frees_the_server(tmp_path, with_rule, how):
    path = tmp_path / "k.cu"
    with Client(tmp_path, environment=with_rule, measure=False) as client:
        client.open(path, CUBE.replace("cube", "polite"))
        wait_until((tmp_path / "started").exists)
        if how == "closed":
            client.notify("textDocument/didClose", textDocument={"uri": path.as_uri()})
            client.open(path := tmp_path / "other.cu", CUBE)
        else:
            client.change(path, CUBE)
        assert [each["code"] for each in client.diagnostics(path)] == ["pow-integer"]
        wait_until((tmp_path / "unwound").exists)


@pytest.mark.parametrize(("how", "status"), [("signal", 128 + signal.SIGTERM), ("editor quits", 0)])
def test_the_server_ends_though_a_job_never_stops(tmp_path, with_rule, how, status):
    with Client(tmp_path, environment=with_rule, measure=False) as client:
        client.open(tmp_path / "k.cu", CUBE.replace("cube", "deaf"))
        wait_until((tmp_path / "started").exists)
        if how == "signal":
            client.process.terminate()
        else:
            client.process.stdin.close()
        assert client.process.wait(HANG_SECONDS) == status
    wait_until(lambda: child_has_ended(tmp_path))


def test_the_server_ends_on_a_signal_that_does_not_wake_its_main_thread(tmp_path):
    with Client(tmp_path, measure=False) as client:
        # Nothing announces that it has read the last message and gone to sleep.
        time.sleep(0.5)
        # Linux hands the signal to the thread whose id is given.
        os.kill(psutil.Process(client.process.pid).threads()[-1].id, signal.SIGTERM)
        assert client.process.wait(HANG_SECONDS) == 128 + signal.SIGTERM


def test_the_process_is_not_ended_while_files_are_being_replaced():
    program = """
import time
from regfix.system.shutdown import FINISH_FIRST, shut_down
with FINISH_FIRST:
    shut_down(7)
    time.sleep(2)
    print("finished", flush=True)
time.sleep(600)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=HANG_SECONDS
    )
    assert (done.returncode, done.stdout) == (7, b"finished\n")
