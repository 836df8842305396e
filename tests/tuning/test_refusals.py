"""What `tune` cannot do, and programs that misbehave."""

import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from support.command import CUBE, HIP, database, lay_out, regfix
from support.tuning import (
    GATHER,
    LIBRARY,
    MAIN,
    MORE_IS_FASTER,
    SYMBOL,
    build,
    program,
    runs_in,
    tune,
    tune_gather,
)

from regfix.toolchains.toolbox import NO_EDITS, Toolbox

SLEEP = "time.sleep(600)"


def assert_ended(folder):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert runs_in(folder) and not any(map(is_alive, runs_in(folder)))


@pytest.mark.parametrize(
    ("files", "options", "card", "said"),
    [
        ({"k.cu": CUBE}, (), None, "needs an NVIDIA GPU"),
        ({"k.hip": HIP + CUBE}, ("--compiler", "hipcc"), "sm_90", "built for AMD or Intel"),
        ({"k.cpp": "#include <sycl/sycl.hpp>\n"}, (), "sm_90", "are SYCL"),
        ({"k.cu": CUBE}, ("--arch", "sm_80"), "sm_90", "for sm_80, but this GPU is sm_90"),
        ({"k.cu": CUBE}, ("--no-verify",), "sm_90", "cannot run with --no-verify"),
        ({"k.cu": CUBE}, ("--time-limit", "0"), "sm_90", "--time-limit must be"),
        ({"k.cu": CUBE}, ("--tolerance", "nan"), "sm_90", "--tolerance must be"),
        ({"k.cu": CUBE}, ("--run", " "), "sm_90", "--run is empty"),
        ({"k.cu": "__global__ void k() { x; }"}, (), "sm_90", "does not compile"),
    ],
)
def test_refused_before_the_program_runs(tmp_path, files, options, card, said):
    done = tune(lay_out(tmp_path, files), "touch ran", *options, paths=files, card=card)
    assert done.status == 2 and said in done.err
    assert not (tmp_path / "ran").exists()


def test_the_command_never_comes_from_a_file(tmp_path):
    lay_out(tmp_path, {"k.cu": CUBE, "regfix.toml": 'run = "touch ran"\n'})
    assert regfix(tmp_path, "tune", "k.cu").status == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("registers_on_sm_80", "status"), [(64, 1), (72, 0)])
def test_this_cards_target_is_tuned_and_the_others_must_still_launch(
    tmp_path, monkeypatch, registers_on_sm_80, status
):
    def measure(self, unit, target, view=NO_EDITS):
        found = real(self, unit, target, view)
        is_grown = view and target.name == "sm_80"
        return [replace(each, registers=registers_on_sm_80) if is_grown else each for each in found]

    real = Toolbox.measure
    monkeypatch.setattr(Toolbox, "measure", measure)
    cubins = build(tmp_path, {"gather.cu": GATHER + LIBRARY})
    targets = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (80, 90))
    database(tmp_path, ("gather.cu", f"nvcc {targets}"))
    done = tune(tmp_path, program(tmp_path, cubins, cost=MORE_IS_FASTER), "-p", ".")
    (kernel,) = done.json["kernels"]
    assert done.status == status and kernel["timing"]["tried"], done.err
    assert {each["target"] for each in kernel["after"]} == ({"sm_80", "sm_90"} if status else set())


@pytest.mark.parametrize(
    ("built", "flags", "symbol", "said"),
    [
        (GATHER.replace("0.5f", "0.25f"), (), SYMBOL, "other machine code"),
        (GATHER, ("-fmad=false",), SYMBOL, "other machine code"),
        (GATHER.replace("int n", "long n"), (), "_Z6gatherPfPKfl", "other parameters"),
        (GATHER.replace("gather", "other"), (), "_Z5otherPfPKfi", "it ran other"),
    ],
)
def test_a_stale_program_is_refused(tmp_path, built, flags, symbol, said):
    cubins = build(tmp_path, {"gather.cu": built}, *flags)
    lay_out(tmp_path, {"gather.cu": GATHER})
    done = tune(tmp_path, program(tmp_path, cubins, [{"symbol": symbol}]))
    assert done.status == 2 and said in done.err and "not built from these sources" in done.err
    assert len(runs_in(tmp_path)) == 1


@pytest.mark.parametrize(
    ("scenario", "why"),
    [
        ({"launches": [{"symbol": SYMBOL, "graph": 1}]}, "only graphs launch it"),
        ({"allocations": ["managed", "device"]}, "it takes managed memory"),
        ({"allocations": ["device", "peer"]}, "memory of another GPU"),
        ({"launches": [{"symbol": SYMBOL, "free_bytes": 9}]}, "free for a copy of its data"),
        (
            {"launches": [{"symbol": SYMBOL, "free_bytes": 9, "times": 1}, {"symbol": SYMBOL}]},
            "free for a copy of its data",
        ),
        ({"then": "Path(sys.argv[1]).write_text('{}')"}, "its launch did not come again"),
    ],
)
def test_what_cannot_be_replayed_is_named(tmp_path, scenario, why):
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, **scenario)
    (kernel,) = done.json["kernels"]
    assert done.status == 0 and why in kernel["skipped"] and "--bench" in kernel["skipped"]


def test_a_kernel_that_uses_the_heap_is_not_run_twice(tmp_path):
    source = "#include <cstdlib>\n" + GATHER.replace(
        "out[t] = sum;", "((void **)out)[t] = malloc(sum);"
    )
    done = tune(tmp_path, program(tmp_path, build(tmp_path, {"gather.cu": source})))
    assert "uses the device's heap" in done.json["kernels"][0]["skipped"]
    assert len(runs_in(tmp_path)) == 1


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo no input; exit 3", "--run failed with exit status 3; its output ended:\nno input"),
        ("true", "--run ended, and launched no kernel"),
        ("sleep 600", "--run was ended after 1 s (--command-timeout), and had launched no"),
    ],
)
def test_a_program_that_fails(tmp_path, command, said):
    done = tune(lay_out(tmp_path, {"k.cu": CUBE}), command, "--command-timeout", "1")
    assert done.status == 2 and said in done.err


def test_a_long_program_is_profiled_in_part_and_ended_with_its_children(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN})
    command = program(tmp_path, cubins, cost=MORE_IS_FASTER, then=SLEEP)
    done = tune(tmp_path, f"{command} & wait", "--command-timeout", "3")
    assert done.status == 1 and "the profile is of that much" in done.err
    assert_ended(tmp_path)


def test_one_rank_is_tuned(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN})
    command = program(tmp_path, cubins, cost=MORE_IS_FASTER)
    ranks = " ".join(f"OMPI_COMM_WORLD_RANK={rank} {command} &" for rank in (1, 0, 2))
    done = tune(tmp_path, f"{ranks} wait")
    assert done.status == 1 and "Of 3 ranks, rank 0 was tuned." in done.json["notes"]
    assert done.json["kernels"][0]["timing"]["launches"] == 3


def test_a_script_may_run_the_program_several_times(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN})
    command = program(tmp_path, cubins, cost=MORE_IS_FASTER)
    done = tune(tmp_path, f"{command} && {command}")
    assert done.status == 1 and done.json["kernels"][0]["timing"]["launches"] == 6


def test_odd_folders(tmp_path, monkeypatch):
    temporary = tmp_path / ("a long name, é " * 10).strip().replace(", é ", "_")
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    folder = tmp_path / "it's é"
    source = b"\xef\xbb\xbf// caf\xe9\r\n" + (GATHER + MAIN).replace("\n", "\r\n").encode()
    cubins = build(folder, {"my kernel.cu": source})
    done = tune(folder, program(folder, cubins, cost=MORE_IS_FASTER))
    assert done.status == 1, done.err
    assert not list(temporary.iterdir())


def test_the_users_test_has_the_last_word(tmp_path):
    done = tune_gather(tmp_path, "--test", "! grep -q launch_bounds gather.cu", cost=MORE_IS_FASTER)
    assert done.status == 2 and "with the patch, --test failed" in done.err
    assert regfix(tmp_path, "apply").status == 2


def test_an_interrupt_ends_the_program_too(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN})
    command = program(tmp_path, cubins, then=f"Path('asleep').touch(); {SLEEP}")
    script = (
        "import regfix.toolchains.find.local_gpu as gpu; gpu._nvidia = lambda: ['sm_90'];"
        "from regfix.cli import main; main()"
    )
    words = [sys.executable, "-c", script, "tune", ".", "--run", command]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "asleep").exists():
            assert process.poll() is None, shlex.join(words)
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 2 and "interrupted" in process.stderr.read()
    assert_ended(tmp_path)
