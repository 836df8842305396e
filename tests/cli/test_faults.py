"""Each fault gets a short message that names its cause, exit code 2, and loses nothing."""

import resource
import signal
import subprocess
import time

import psutil
import pytest
from support.command import CUBE, HIP, PROGRAM, lay_out, regfix, snapshot

from regfix.project.files import MAX_BYTES

GFX90A = ("--arch", "gfx90a")


@pytest.mark.parametrize("command", [("report",), ("apply", "--select", "pow-integer"), ("check",)])
def test_bad_files_are_named_and_the_others_are_still_done(tmp_path, command):
    bad = {
        "binary.cu": b"\x7fELF\2\1\1\0\0",
        "wide.cu": CUBE.encode("utf-16"),
        "huge.cu": b" " * (MAX_BYTES + 1),
        "deep.cu": f"__global__ void k(int* p) {{ *p = {'(' * 50_000}1{')' * 50_000}; }}".encode(),
    }
    lay_out(tmp_path, bad | {"good.hip": HIP + CUBE})
    done = regfix(tmp_path, *command, ".", "missing.cu", *GFX90A)
    assert done.status == 2
    assert "good.hip" in done.out
    errors = sorted(line for line in done.err.splitlines() if line.startswith("error: "))
    causes = ["a binary file", "nest deeper", "size limit", "no such file", "UTF-16"]
    assert all(any(cause in error for error in errors) for cause in causes), errors
    assert len(errors) == len(causes)
    assert snapshot(tmp_path).items() >= bad.items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("suggest k.cu --arch gfx90", "unknown architecture 'gfx90'. Did you mean"),
        ("suggest k.cu --select pow", "unknown rule 'pow'"),
        ("suggest k.cu --no-verify --kernel square", "no kernel matches square"),
        ("suggest k.cu --timeout 0", "--timeout must be"),
        ("suggest k.cu --shard 3/2", "I from 1 to N"),
        ("suggest k.cu -p nowhere", "compile_commands.json: no such file"),
        ("suggest", "give a file or a folder"),
        ("apply", "no saved plan"),
        ("apply --patch k.cu", "not a unified diff"),
        ("apply --patch gone.diff", "gone.diff: no such file"),
        ("report k.cu --baseline gone.json", "--write-baseline"),
        ("report k.cu --baseline k.cu", "not valid JSON"),
        ("report --from-log k.cu", "reports on no kernel"),
        ("check k.cu --diff-base HEAD", "needs a git repository"),
        ("rule pow", "unknown rule 'pow'"),
    ],
)
def test_a_wrong_command_line_is_explained(tmp_path, arguments, message):
    done = regfix(lay_out(tmp_path, {"k.cu": CUBE}), *arguments.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_an_original_that_does_not_compile_shows_the_compilers_error(tmp_path):
    files = {"bad.hip": HIP + CUBE.replace("in[", "nowhere["), "good.hip": HIP + CUBE}
    done = regfix(lay_out(tmp_path, files), "apply", ".", *GFX90A, "--select", "pow-integer")
    assert done.status == 2
    assert "bad.hip:3:16: error: use of undeclared identifier 'nowhere'" in done.err
    assert (tmp_path / "bad.hip").read_text() == files["bad.hip"]
    assert "pow" not in (tmp_path / "good.hip").read_text()


def test_a_generated_kernel_of_20000_lines_works(tmp_path):
    lines = "".join(f"    x = x * 1.5 + in[{i}];\n" for i in range(20_000))
    lay_out(tmp_path, {"k.cu": CUBE.replace("    out[", lines + "    out[")})
    assert regfix(tmp_path, "check", "k.cu", "--fix").status == 0
    assert "pow" not in (tmp_path / "k.cu").read_text()


def test_a_read_only_file_stops_the_whole_patch(tmp_path):
    files = {"a.cu": CUBE.encode(), "b.cu": CUBE.encode()}
    (lay_out(tmp_path, files) / "b.cu").chmod(0o444)
    done = regfix(tmp_path, "apply", ".", "--no-verify")
    assert (done.status, snapshot(tmp_path)) == (2, files)
    assert done.err == "error: b.cu: is read-only; no file was changed\n"


def test_a_disk_with_no_room_for_the_patch_changes_no_file(tmp_path):
    files = {"a.cu": CUBE.encode(), "b.cu": (CUBE + "// padding\n" * 1000).encode()}
    regfix(lay_out(tmp_path, files), "suggest", ".", "--no-verify")
    done = subprocess.run(
        [*PROGRAM, "apply"],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, snapshot(tmp_path)) == (2, files)
    assert done.stderr == "error: cannot write .regfix: file too large; no file was changed\n"
    assert regfix(tmp_path, "apply").status == 0


@pytest.fixture
def hanging(tmp_path):
    """Options for a compile that hangs in a child of the compiler, which notes its process id."""
    script = "#!/bin/sh\nsleep 600 &\necho $! > pid.new && mv pid.new pid\nwait\n"
    (lay_out(tmp_path, {"k.hip": HIP + CUBE, "hang": script}) / "hang").chmod(0o755)
    assert regfix(tmp_path, "report", "k.hip", *GFX90A).status == 0  # the compiler is now known
    return ("suggest", "k.hip", *GFX90A, "--launcher", "./hang", "--no-cache")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_compiler_that_hangs_is_ended_with_its_children(tmp_path, hanging):
    done = regfix(tmp_path, *hanging, "--timeout", "2")
    assert done.status == 2
    assert "timed out after 2 s" in done.err
    wait_until(lambda: has_ended(tmp_path / "pid"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_compilers(tmp_path, hanging, number):
    with subprocess.Popen(
        [*PROGRAM, *hanging],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until((tmp_path / "pid").exists)
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"error: interrupted\n", 2)
    wait_until(lambda: has_ended(tmp_path / "pid"))
