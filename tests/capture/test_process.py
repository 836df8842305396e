"""A command behaves under `regfix capture` as it does without."""

import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest
from support.command import PROGRAM, regfix
from support.lsp import eventually

CAPTURE = (*PROGRAM, "capture", "--")


def started(folder, script, **options):
    """Once the script has printed its first line."""
    command = [*CAPTURE, "sh", "-c", script]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, **options)
    return process, process.stdout.readline()


def test_input_output_and_exit_code_pass_through(tmp_path):
    command = [*CAPTURE, "sh", "-c", 'cat; yes -- "$1" | head -1 >&2; exit 7', "--", "-h"]
    done = subprocess.run(command, cwd=tmp_path, input=b"caf\xe9", capture_output=True)
    assert (done.returncode, done.stdout) == (7, b"caf\xe9")
    assert done.stderr == b"-h\nnote: The command failed before any GPU compile.\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("program", "status"), [("no-such-make", 127), ("./", 126)])
def test_a_command_that_cannot_start(tmp_path, program, status):
    done = subprocess.run([*CAPTURE, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert done.stderr.startswith(f"error: cannot run {program}: ")


@pytest.mark.parametrize("words", [(), ("make",), ("--",), ("--", "")])
def test_the_command_goes_after_two_dashes(tmp_path, words):
    done = regfix(tmp_path, "capture", *words)
    assert done.status == 2
    assert "regfix capture -- make" in done.err


def test_a_signal_reaches_the_command_and_what_was_compiled_is_kept(tmp_path):
    (tmp_path / "a.c").write_text("int a;\n")
    process, _ = started(tmp_path, "cc -c a.c; echo built; exec sleep 60")
    process.terminate()
    assert process.wait(10) == 128 + signal.SIGTERM
    assert "a.c" in (tmp_path / ".regfix/compile_commands.json").read_text()


def test_ctrl_c_arrives_once(tmp_path):
    counter = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True); "
        "signal.sigwait([2]); exit(9 if signal.sigtimedwait([2], 0.5) else 5)"
    )
    keyboard, terminal = pty.openpty()
    command = [*CAPTURE, sys.executable, "-c", counter]
    process = subprocess.Popen(command, cwd=tmp_path, preexec_fn=lambda: os.login_tty(terminal))
    assert b"ready" in os.read(keyboard, 100)
    os.write(keyboard, b"\x03")
    assert process.wait(10) == 5
    os.close(keyboard)
    os.close(terminal)


def test_a_stopped_command_waits_to_be_continued(tmp_path):
    process, pid = started(tmp_path, "echo $$; kill -STOP $$; exit 4")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    eventually(lambda: "stop" in psutil.Process(int(pid)).status())
    os.kill(int(pid), signal.SIGCONT)
    assert process.wait(10) == 4


def test_a_daemon_is_not_waited_for_and_lives_on(tmp_path):
    script = "mkfifo gate; (read _ < gate; touch lived) > /dev/null & echo started"
    process, _ = started(tmp_path, script)
    assert process.wait(10) == 0
    (tmp_path / "gate").write_text("go\n")
    eventually((tmp_path / "lived").exists)


def test_where_tracing_is_refused_the_command_does_not_run(tmp_path):
    command = [*CAPTURE, *CAPTURE, "touch", "ran"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "error: cannot trace the command" in done.stderr
