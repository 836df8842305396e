"""`--test` and `--bench` through the command line. Scripts that read the source play the GPU."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from regfix.timing.commands import Commands

SOURCE = """\
__global__ void first(const double *in, double *out) {
  double x = in[threadIdx.x];
  out[threadIdx.x] = pow(x, 2);
}

__global__ void second(const double *in, double *out) {
  double y = in[threadIdx.x], z = in[threadIdx.x + 32];
  out[threadIdx.x] = pow(y, 2);
  out[threadIdx.x + 32] = pow(z, 2);
}
"""
METRIC = ("--bench-metric", r"time: (\d+)")


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "my project" / "src" / "kernel.cu"
    path.parent.mkdir(parents=True)
    path.write_text(SOURCE)
    (path.parents[1] / "regfix.toml").write_text('select = ["pow-integer"]\narch = ["sm_90"]\n')
    return path


def regfix(source, *arguments):
    command = [Path(sys.executable).with_name("regfix"), *arguments]
    return subprocess.run(command, cwd=source.parent, capture_output=True, text=True, timeout=200)


def suggest(source, *options, verify=False):
    options += () if verify else ("--no-verify",)
    done = regfix(source, "suggest", source.name, "--output-format=json", *options)
    assert done.returncode in (0, 1), done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == bool(result["diff"])
    assert source.read_text() == SOURCE
    return result


def edited_lines(result):
    return sorted(change["line"] for kernel in result["kernels"] for change in kernel["changes"])


def timed(**costs):
    """A benchmark whose time is 100, plus the cost of each variable's call that is gone."""
    terms = [f"$(grep -q 'pow({name}' kernel.cu || echo + {cost})" for name, cost in costs.items()]
    return f"echo time: $((100 {' '.join(terms)}))"


def test_the_winners_of_two_kernels_are_joined_and_measured(source):
    result = suggest(source, "--bench", timed(x=-20, y=-30), *METRIC, verify=True)
    assert result["speed_up"] == {"ratio": 2.0, "low": 2.0, "high": 2.0, "runs": 6}
    for kernel in result["kernels"]:
        assert kernel["verdict"] == "faster"
        assert kernel["after"][0]["code_bytes"] < kernel["before"][0]["code_bytes"]


def test_a_confirmed_patch_that_is_slower_is_left_out(source):
    assert edited_lines(suggest(source, verify=True)) == [3, 8, 9]
    result = suggest(source, "--bench", timed(x=-20, y=10, z=10), *METRIC, verify=True)
    assert edited_lines(result) == [3]
    assert "-  out[threadIdx.x] = pow(y, 2);" not in result["diff"]


def test_the_time_of_the_command_leaves_out_the_build(source):
    build = "if grep -q 'pow(x' kernel.cu; then echo 0.4; else sleep 1; echo 0; fi > delay"
    options = ("--kernel=first", "--build", build, "--bench", "sleep $(cat delay)")
    done = regfix(source, "apply", source.name, "--no-verify", *options)
    assert "times as fast" in " ".join(done.stdout.split())
    assert "pow(x" not in source.read_text()


def test_a_rate_is_better_when_higher(source):
    result = suggest(source, "--bench", timed(x=-20, y=50), *METRIC, "--higher-is-better")
    assert edited_lines(result) == [8, 9]
    assert result["speed_up"]["ratio"] == pytest.approx(1.5)


def test_a_noisy_tie_gives_no_patch(source, tmp_path):
    log = tmp_path / "runs"
    bench = f"echo >> {log}; echo time: $((100 + $(wc -l < {log} | cksum | cut -c1-6) % 30))"
    result = suggest(source, "--bench", bench, *METRIC)
    assert (result["diff"], result["speed_up"], edited_lines(result)) == ("", None, [])
    assert "none beat the original" in result["notes"][-1]


@pytest.mark.parametrize("bench", [(), ("--bench", timed(x=-10, y=-10, z=-10), *METRIC)])
def test_the_edit_that_fails_the_test_is_dropped_and_reported(source, bench):
    result = suggest(source, "--test", "grep -q 'pow(y' kernel.cu", *bench, verify=not bench)
    assert edited_lines(result) == [3, 9]
    [dropped] = result["dropped"]
    assert dropped["cause"] == "--test failed with exit status 1"
    assert [change["line"] for change in dropped["changes"]] == [8]


def test_a_test_that_fails_on_the_original_is_an_error(source):
    done = regfix(source, "apply", source.name, "--test", "echo no GPU here; exit 3")
    assert done.returncode == 2
    assert "on the original code, --test failed with exit status 3" in done.stderr
    assert "no GPU here" in done.stderr


def test_a_saved_plan_that_fails_the_test_is_not_applied(source):
    suggest(source)
    done = regfix(source, "apply", "--test", "grep -q pow kernel.cu")
    assert (done.returncode, source.read_text()) == (2, SOURCE)
    assert "with the patch, --test failed" in done.stderr
    assert regfix(source, "apply", "--test", "grep -q second kernel.cu").returncode == 0
    assert "pow" not in source.read_text()


def test_a_hung_command_is_ended_with_its_children_and_reported(source, tmp_path):
    log = tmp_path / "pids"
    hang = f"sleep 600 & echo $! >> {log}; setsid sleep 600 & echo $! >> {log}; wait"
    bench = f"grep -q 'pow(x' kernel.cu || {{ {hang}; }}; {timed(y=-20)}"
    result = suggest(source, "--bench", bench, *METRIC, "--command-timeout=2")
    assert edited_lines(result) == [8, 9]
    assert "--bench timed out after 2 s" in result["dropped"][0]["cause"]
    children = [int(pid) for pid in log.read_text().split()]
    alive = {p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"}
    assert children
    assert alive.isdisjoint(children)


def test_commands_cannot_write_to_the_users_files(source):
    (source.parent / "link.txt").symlink_to(source)
    spoil = f"echo >> kernel.cu; echo >> link.txt; echo >> '{source}'; touch ../made"
    assert edited_lines(suggest(source, "--test", spoil)) == [3, 8, 9]
    assert not (source.parents[1] / "made").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--build", "make"], "--build needs --bench or --test"),
        (["--bench", "true", "--bench-metric", "("], "not a regular expression"),
        (["--bench", "true", "--command-timeout", "0"], "positive number of seconds"),
        (["--bench", "echo hello", *METRIC], "nothing that --bench-metric matches"),
        (["--bench", "echo time: 0", *METRIC], "captured 0, not a positive number"),
    ],
)
def test_mistakes_are_named(source, options, message):
    done = regfix(source, "suggest", source.name, *options)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("metric", "output", "figures"),
    [
        (r"step: ([\d.]+)", "step: 9.5e-04\nstep: 1.2E+03 ms", [9.5e-04, 1200]),
        (r"([\d.]+) ms", "took 1.25D-02 ms", [0.0125]),
        (r"step: (\d+)", "step: 12.5, 7 each", [12.5]),
        (r"(\d+)elapsed", "3elapsed", [3]),
    ],
)
def test_a_metric_that_captures_part_of_a_number_gets_all_of_it(metric, output, figures):
    assert Commands(bench="run", metric=metric).figures(output) == figures
