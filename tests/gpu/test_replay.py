"""`regfix tune` with a real GPU. scripts/test-gpu runs these."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import regfix

from regfix import registry
from regfix.api import Edit, Finding, Fix, Span, rule

PROGRAMS = Path(__file__).parents[1] / "fixtures/replay"


def copied(folder, *names):
    for name in ("work.h", *names):
        shutil.copy(PROGRAMS / name, folder)
    return folder


def build(folder, *sources, flags=()):
    command = ["nvcc", "-std=c++17", "-arch=native", *flags, *sources, "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


def tune(folder, *options, command="./program", paths=(".",)):
    words = ("--run", command, "--output-format", "json", "--effort", "quick", *options)
    done = regfix(folder, "tune", *paths, *words)
    assert not (folder / "spoilt").exists(), (folder / "spoilt").read_text()
    return done


def verdicts(done):
    return {k["name"]: k["verdict"] or k["skipped"] for k in done.json["kernels"]}


@pytest.fixture
def plain(tmp_path):
    return build(copied(tmp_path, "plain.cu"), "plain.cu")


def plant(monkeypatch, old, new):
    """Adds a rule that calls its edit safe."""

    @rule("planted", "A wrong edit.", for_any_type=True)
    def find(function, _context):
        start = function.file.data.find(old, function.span.start, function.span.end)
        if start >= 0:
            span = Span(function.file.path, start, start + len(old))
            yield Finding(
                span, "planted", (Fix("spoil it", (Edit.replace(span, new),), promise=1),)
            )

    rules = [*registry.all_rules(), find]
    monkeypatch.setattr(registry, "all_rules", lambda: rules)


def assert_dropped(done, cause):
    assert verdicts(done) == {"settle": "faster"}, done.err
    (dropped,) = done.json["dropped"]
    assert cause in dropped["cause"]
    assert [change["rule"] for change in dropped["changes"]] == ["planted"]
    assert "planted" not in {change["rule"] for change in done.json["kernels"][0]["changes"]}


def test_the_patch_is_faster_and_the_program_still_right(plain):
    done = tune(plain)
    assert done.status == 1 and done.json["speed_up"]["low"] > 2, done.err
    assert regfix(plain, "apply").status == 0
    assert subprocess.run(["./program"], cwd=build(plain, "plain.cu")).returncode == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"work(in[t])", b"0.3"),
        (b"out[t] +=", b"if (t != 1234) out[t] +="),
        (b"out[t] +=", b"if (t == 7) const_cast<double *>(in)[t] = 1e-3; out[t] +="),
    ],
    ids=["every value", "one missing store", "a store to its input"],
)
def test_a_wrong_edit_is_caught(plain, monkeypatch, old, new):
    plant(monkeypatch, old, new)
    assert_dropped(tune(plain), "its results differ")


def test_a_variant_that_faults_is_survived(plain, monkeypatch):
    plant(monkeypatch, b"out[t] +=", b"out[t + (1ll << 40)] +=")
    assert_dropped(tune(plain), "it faults")


def test_a_variant_that_hangs_is_survived(plain, monkeypatch):
    # It does end by itself, after about twenty seconds, should the process outlive the test.
    waiting = b"for (long long at = clock64(); clock64() - at < 40000000000ll;) {} out[t] +="
    plant(monkeypatch, b"out[t] +=", waiting)
    assert_dropped(tune(plain), "it hangs")


def test_a_stale_program_is_refused(plain):
    header = plain / "work.h"
    header.write_text(header.read_text().replace("0.25", "0.125"))
    done = tune(plain)
    assert done.status == 2 and "not built from these sources and flags" in done.err


def test_other_flags_are_refused(plain):
    done = tune(plain, "--", "-fmad=false")
    assert done.status == 2 and "not built from these sources and flags" in done.err


@pytest.mark.parametrize("flags", [(), ("-rdc=true", "--default-stream=per-thread")])
def test_variables_templates_shared_memory_and_streams(tmp_path, flags):
    sources = ("features.cu", "streams.cu")
    build(copied(tmp_path, *sources), *sources, flags=flags)
    done = tune(tmp_path, "--effort", "normal", "--select", "pow-integer", "--", *flags)
    names = ("variables", "templated", "tiled", "reduced", "together", "pinned", "streamed")
    assert verdicts(done) == dict.fromkeys(names, "faster"), done.err
    assert not done.json["dropped"]


def test_graphs_and_managed_memory_are_named(tmp_path):
    found = verdicts(tune(build(copied(tmp_path, "obstacles.cu"), "obstacles.cu")))
    assert "only graphs launch it" in found["in_graph"]
    assert "managed memory" in found["on_managed"]


def test_one_rank_is_tuned(plain):
    ranks = "".join(f"OMPI_COMM_WORLD_RANK={rank} ./program & " for rank in (0, 1))
    done = tune(plain, command=f"{ranks}wait")
    assert done.status == 1 and "Of 2 ranks, rank 0 was tuned." in done.json["notes"]


def test_a_pytorch_extension(tmp_path):
    (copied(tmp_path, "extension.cu", "binding.cpp", "train.py") / "build").mkdir()
    command = shlex.join([sys.executable, "train.py"])
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    done = tune(tmp_path, command=command, paths=["extension.cu"])
    assert verdicts(done) == {"activate": "faster"}, done.err
    assert len(done.json["profile"]["kernels"]) > 1
