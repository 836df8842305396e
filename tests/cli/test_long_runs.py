"""Progress in a log, and `--time-limit`. No test here waits for a time to pass."""

import io
import time
from contextlib import redirect_stderr
from itertools import pairwise

import pytest
from support.command import lay_out, regfix
from support.word_rules import BODY, KERNEL, replacing

from regfix import registry
from regfix.cli import streams
from regfix.engine.suggest import suggest
from regfix.project.config import load_settings
from regfix.project.project import Project
from regfix.system.time_limit import TimeLimit
from regfix.toolchains.toolbox import Toolbox

RULES = [replacing("shrink", b"SIZE", b"32", b"8"), replacing("idle", b"n / 2", b"n  / 2")]
# Headers are most of a compile, so the sources declare the little that they need.
CONFIG = 'arch = ["gfx90a"]\nselect = ["shrink", "idle"]\njobs = 1\nflags = ["-nogpuinc"]\n'
RUNTIME = """\
#ifndef __global__
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
"""
# Over before the first compile has ended, so that each run gets just one step further.
AT_ONCE = ("--time-limit", "1e-9")
JSON = "--output-format=json"


def source(name, size=64):
    return f"{RUNTIME}#define SIZE {size}\n{KERNEL.format(name)}{BODY}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "all_rules", lambda: RULES)
    return lay_out(tmp_path, {"regfix.toml": CONFIG, "a.hip": source("a")})


def states(done):
    return [(each["kernel"] or each["file"], each["state"]) for each in done.json["unreached"]]


def test_a_log_hears_of_a_step_for_as_long_as_it_lasts(monkeypatch):
    monkeypatch.setattr(streams, "QUIET_SECONDS", 0.01)
    with redirect_stderr(io.StringIO()) as log, streams.progress() as show:
        show("Compiling a\n.hip", 1, 3)
        hung = time.monotonic() + 60
        while log.getvalue().count(" Compiling a .hip; 1 of 3 done\n") < 2:
            assert time.monotonic() < hung
            time.sleep(0.01)
    assert log.getvalue().startswith("progress: 0:")


def test_a_quick_run_is_silent_however_many_its_steps():
    with redirect_stderr(io.StringIO()) as log, streams.progress() as show:
        for done in range(100):
            show("Compiling", done, 100)
    assert not log.getvalue()


def test_the_progress_of_a_search_names_its_file_and_round(folder, monkeypatch):
    told, measure = [], Toolbox.measure

    def once_heard(self, unit, target, view=()):
        heard = len(told)
        while view and len(told) < heard + 2:
            time.sleep(0.005)
        return measure(self, unit, target, dict(view))

    monkeypatch.setattr(Toolbox, "measure", once_heard)
    monkeypatch.setattr("regfix.engine.workers._TICK_SECONDS", 0.005)
    monkeypatch.chdir(folder)
    project = Project(folder, load_settings(folder))
    suggest(project, [folder], lambda doing, *_: told.append(doing))
    assert {"Searching a.hip (round 1)", "Searching a.hip (round 2)"} <= set(told)


def test_limited_runs_each_get_further_and_end_with_the_whole_patch(folder):
    lay_out(folder, {"b.hip": source("b", 128)})
    runs = [regfix(folder, "suggest", ".", JSON, *AT_ONCE)]
    while runs[-1].json["unreached"]:
        assert "continues from the cache" in runs[-1].err and len(runs) < 10
        runs.append(regfix(folder, "suggest", ".", JSON, *AT_ONCE))

    assert [state for _, state in states(runs[0])] == ["not searched", "not compiled"]
    assert states(runs[1]) == [("b", "not searched"), ("a", "not searched")]
    assert any(
        run.json["diff"] and "searched in part" in dict(states(run)).values() for run in runs
    )
    for earlier, later in pairwise(runs):
        assert earlier.status <= later.status == bool(later.json["diff"])
        for old, new in zip(earlier.json["kernels"], later.json["kernels"], strict=False):
            assert not old["changes"] or (new["verdict"] == "confirmed" and new["after"])
    assert runs[-1].json == regfix(folder, "suggest", ".", JSON, "--no-cache").json


def test_the_worst_files_go_first_and_every_format_lists_the_rest(folder, monkeypatch):
    lay_out(folder, {"b.hip": source("b", 256), "c.hip": source("c", 128)})
    assert regfix(folder, "report", ".").status == 0
    done = regfix(folder, "suggest", ".", JSON, *AT_ONCE)
    assert states(done)[-1] == ("a", "not searched") and "a.hip" not in done.json["diff"]
    assert done.status == 1 and "--time-limit" in done.json["kernels"][0]["skipped"]

    # With the time over from the start, no run gets further than the last.
    monkeypatch.setattr(TimeLimit, "is_over", property(lambda limit: limit.is_set))
    lay_out(folder, {"new.hip": source("fresh")})
    shown = {
        form: regfix(folder, "suggest", "a.hip", "new.hip", f"--output-format={form}", *AT_ONCE)
        for form in ("full", "concise", "diff", "html")
    }
    for text in (shown["concise"].out, shown["diff"].err, shown["html"].out):
        assert "a.hip:7: a: not searched" in text and "new.hip:1: not compiled" in text
    assert not shown["diff"].out
    assert shown["full"].out == (
        "Not searched within --time-limit:\n  a.hip:7  a\n\n"
        "Not compiled within --time-limit:\n  new.hip\n\nNo patch so far.\n"
    )
    assert regfix(folder, "suggest", "new.hip", "--kernel=fresh", *AT_ONCE).status == 0


def test_a_plan_that_was_cut_short_says_so_when_merged_and_applied(folder):
    assert regfix(folder, "suggest", ".", "--shard=1/1", *AT_ONCE).status == 0
    assert "ended the search" in regfix(folder, "merge", ".regfix/plan-1-of-1.json").err
    assert "ended the search" in regfix(folder, "apply").err


def test_apply_and_a_test_take_the_best_so_far(folder):
    assert "starts over" in regfix(folder, "apply", ".", "--no-cache", *AT_ONCE).err
    regfix(folder, "report", ".")
    done = regfix(folder, "apply", ".", "--test=true", JSON, *AT_ONCE)
    assert (done.status, states(done)) == (0, [("a", "searched in part")])
    assert "kept[8]" in (folder / "a.hip").read_text()


@pytest.mark.parametrize("seconds", ["0", "-1", "nan"])
def test_a_limit_must_be_above_zero(folder, seconds):
    done = regfix(folder, "suggest", ".", f"--time-limit={seconds}")
    assert done.status == 2 and "above zero" in done.err


def test_a_saved_plan_takes_no_limit(folder):
    done = regfix(folder, "apply", "--time-limit=5")
    assert done.status == 2 and "needs paths" in done.err
