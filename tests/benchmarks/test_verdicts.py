"""benchmarks/verdicts.py on the stored timings, and benchmarks/time_variants.py that makes them."""

import importlib
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from support import tuning

from regfix.gpu.architectures import parse_target
from regfix.search import model

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
POWERS = """\
__global__ void cube(double *out, const double *in) { out[threadIdx.x] = pow(in[threadIdx.x], 3); }
int main() { cube<<<1000, 256>>>(nullptr, nullptr); }
"""


@pytest.fixture
def script(monkeypatch, capsys):
    """Runs one in this process, and gives its exit code and output."""
    monkeypatch.syspath_prepend(BENCHMARKS)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return importlib.import_module(name).main(), capsys.readouterr().out

    return run


def test_one_slow_patch_is_a_miss(script, tmp_path):
    timings = importlib.import_module("timings")
    programs = timings.read(timings.FOLDER)
    patched = next(program for program in programs if program.set_aside and program.default)
    for program in programs:
        timings.append(tmp_path, replace(program, default=0.89) if program is patched else program)
    status, said = script("verdicts", tmp_path)
    assert status == 1 and "MISSED  as timed: the slowest at 0.890" in said
    assert "MISSED  today's" not in said


def test_a_model_that_confirms_nothing_is_a_miss(script, monkeypatch):
    monkeypatch.setattr(model, "_LEAST_SAVING", 1.0)
    status, said = script("verdicts")
    assert status == 1 and "MISSED  today's choice: no patch" in said


def test_a_program_is_timed_into_the_tables(script, tmp_path, monkeypatch):
    monkeypatch.setattr("regfix.tuning.card.local_gpu", lambda _: parse_target("sm_90"))
    cubins = tuning.build(tmp_path, {"cube.cu": POWERS, "regfix.toml": 'arch = ["sm_90"]\n'})
    launches = [{"symbol": "_Z4cubePdPKd", "times": 3}]
    command = tuning.program(tmp_path, cubins, launches, cost="0.5 if size < 1000 else 1")
    with chdir(tmp_path):
        script("time_variants", "cube", "--run", command, "--set-aside", "--into", tmp_path)
    (program,) = importlib.import_module("timings").read(tmp_path)
    assert (program.name, program.set_aside, program.first_release) == ("cube", True, None)
    assert program.default == pytest.approx(2, rel=0.05)
    chosen = importlib.import_module("verdicts").chosen_speed_ups([program])
    assert chosen == {"cube": pytest.approx(2, rel=0.05)}
