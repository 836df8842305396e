"""The search against the real compiler, with rules whose effects are known."""

import pytest
from support.command import HIP, lay_out
from support.word_rules import BODY, KERNEL, SIZED, replacing

from regfix import registry
from regfix.api import rule
from regfix.engine.report import report
from regfix.engine.suggest import suggest
from regfix.project.project import Project
from regfix.project.settings import Settings

SHRINK = replacing("shrink", b"SIZE", b"8")
USELESS = replacing("useless", b"n / 2", b"n  / 2", promise=0.9)


@pytest.fixture
def search(tmp_path, monkeypatch):
    def run(files, *rules, paths=(".",), **settings):
        monkeypatch.setattr(registry, "all_rules", lambda: list(rules))
        lay_out(tmp_path, {"regfix.toml": "", **files})
        select = tuple(each.name for each in rules)
        project = Project(tmp_path, Settings(arch=("gfx90a",), select=select, **settings))
        outcome = suggest(project, [tmp_path / path for path in paths])
        assert not outcome.errors
        return outcome

    return run


def summaries(outcome):
    return {k.name: [change.summary for change in k.changes] for k in outcome.kernels}


def test_the_best_fix_wins_past_one_that_breaks_and_one_that_is_useless(search, commands):
    files = {"a.hip": SIZED + "".join(KERNEL.format(name) + BODY for name in "abcd")}
    rules = replacing("shrink", b"SIZE", b"no such", b"32", b"8", b"16"), USELESS
    outcome = search(files, *rules, jobs=1)
    assert summaries(outcome) == {name: ["8"] for name in "abcd"}
    assert len(commands) < 12
    assert search(files, *rules, jobs=4, cache=False).patch == outcome.patch

    commands.clear()
    assert search(files, *rules) == outcome
    assert not commands


def test_unsafe_and_costly_fixes_are_offered_and_not_made(search):
    files = {"a.hip": SIZED + KERNEL.format("a") + BODY}
    rules = (
        replacing("risky", b"SIZE", b"8", assumption="n is small"),
        replacing("costly", b"SIZE", b"16", cost="it is slow"),
    )
    outcome = search(files, *rules)
    offers = {offer.options: offer for offer in outcome.kernels[0].offers}
    assert not outcome.patch
    assert offers["--unsafe-fixes",].changes[0].assumption == "n is small"
    assert offers["--accept-trades",].cost == "it is slow"
    allowed = search(files, *rules, unsafe_fixes=True).kernels[0]
    assert allowed.after == offers["--unsafe-fixes",].after


def test_a_template_in_a_header_gets_one_edit_measured_in_every_unit(search):
    header = SIZED + "template <int N>\n" + KERNEL.format("a") + BODY
    units = {
        f"{n}.hip": f'#include "a.h"\nvoid go{n}() {{ a<{n}><<<999, 64>>>(0, 1); }}\n'
        for n in (1, 2)
    }
    outcome = search({"a.h": header, **units}, SHRINK, paths=["a.h"])
    (kernel,) = outcome.kernels
    assert [file.path.name for file in outcome.patch] == ["a.h"]
    assert [m.resources.scratch_bytes < 64 for m in kernel.after] == [True, True]


def test_a_helper_is_not_edited_if_another_units_kernel_would_pay(search):
    header = HIP + "template <int SIZE>\n__device__ void help(float *x, int n) " + BODY
    units = {
        f"{name}.hip": f'#include "a.h"\n{KERNEL.format(name)}{{ help<{size}>(x, n); }}\n'
        for name, size in (("large", 64), ("small", 4))
    }
    files = {"a.h": header, **units}
    assert not search(files, SHRINK, paths=["large.hip"]).patch
    gentle = replacing("gentle", b"SIZE", b"SIZE / 2")
    assert summaries(search(files, gentle, paths=["large.hip"])) == {"large": ["SIZE / 2"]}


def test_an_offer_that_would_harm_another_kernel_gives_way_to_the_next(search):
    helper = "template <int SIZE>\n__device__ void help(float *x, int n) " + BODY
    large = KERNEL.format("large") + "{ help<32 + 32>(x, n); }\n"
    small = KERNEL.format("small") + "{ help<4>(x, n); }\n"
    rules = (
        replacing("shared", b"SIZE", b"8", cost="it is slow"),
        replacing("own", b"32 + 32", b"24", cost="it is slow"),
    )
    outcome = search({"a.hip": HIP + helper + large + small}, *rules, kernel=("large",))
    assert [c.summary for offer in outcome.kernels[0].offers for c in offer.changes] == ["24"]


def test_a_device_lambda_is_searched_in_place(search):
    runner = "template <class F> __global__ void each(F f, float *x, int n) { f(x, n); }\n"
    host = f"void go(int g) {{ each<<<g, 64>>>([] __device__(float *x, int n) {BODY}, 0, 1); }}\n"
    outcome = search({"a.hip": SIZED + runner + host}, SHRINK)
    assert summaries(outcome) == {"lambda in go": ["8"]}


def test_nolint_and_a_failing_rule_leave_the_rest(search):
    @rule("faulty", "Raises.")
    def faulty(function, context):
        raise KeyError(function.name)

    silenced = BODY.replace("[SIZE];", "[SIZE];  // NOLINT(other, shrink)")
    next_line = BODY.replace("{\n", "{\n  // NOLINTNEXTLINE(shrink)\n", 1)
    other = BODY.replace("[SIZE];", "[SIZE];  // NOLINT(other)")
    bodies = {"a": silenced, "b": next_line, "c": other}
    source = SIZED + "".join(KERNEL.format(name) + body for name, body in bodies.items())
    outcome = search({"a.hip": source}, SHRINK, faulty)
    assert summaries(outcome) == {"a": [], "b": [], "c": ["8"]}
    assert any("faulty could not analyse c" in note for note in outcome.notes)


def test_overloads_alternatives_and_macro_kernels_are_placed(tmp_path):
    source = HIP + (
        "__global__ void k(float *x) { *x = 1; }\n"
        "__global__ void k(double *x) { *x = 1; }\n"
        "#ifdef OTHER\n__global__ void twin(int *x) { *x = 1; }\n"
        "#else\n__global__ void twin(int *x) { *x = 2; }\n#endif\n"
        "#define MAKE(n) __global__ void made##n(int *x) { *x = n; }\nMAKE(1)\n"
    )
    lay_out(tmp_path, {"a.hip": source})
    outcome = report(Project(tmp_path, Settings(arch=("gfx90a",))), [tmp_path])
    lines = {m.resources.name: k.line for k in outcome.kernels for m in k.before}
    assert lines == {"k(float*)": 2, "k(double*)": 3, "twin(int*)": 7, "made1(int*)": 10}


def test_each_instantiation_gets_its_own_block_size(tmp_path):
    launches = "".join(f"k<{n}><<<9, {n}>>>(0); " for n in (64, 1024))
    source = f"template <int N> __global__ void k(int *x) {{ *x = N; }}\nint main() {{ {launches}}}"
    lay_out(tmp_path, {"a.hip": HIP + source})
    (kernel,) = report(Project(tmp_path, Settings(arch=("gfx90a",))), [tmp_path]).kernels
    sizes = {m.resources.name: m.block_size for m in kernel.before}
    assert sizes == {"void k<64>(int*)": 64, "void k<1024>(int*)": 1024}
