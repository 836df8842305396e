"""The rules' reasoning about SYCL, with no compiler."""

from dataclasses import replace

import pytest
from support.rules import program_of
from support.sycl import figures, run_sycl_rule

from regfix.analysis.effects.summary import effects_of
from regfix.engine.kernel_map import owners
from regfix.engine.workload import workload_of

ITEM = "[=](sycl::nd_item<1> item)"
BODY = "{ const int i = item.get_global_id(0); out[i] = in[i]; }"
NEW = "float *in = sycl::malloc_device<float>(n, q), *out = sycl::malloc_device<float>(n, q);"
SUM = "sycl::reduction(out, sycl::plus<>())"
VECTORS = "auto v = sycl::malloc_device<sycl::float4>(n, q);"
ATOMIC = "sycl::atomic_ref<float, sycl::memory_order::relaxed, sycl::memory_scope::device>"
BUFFERS = "sycl::buffer<float> a{sycl::range<1>(n)}, b{sycl::range<1>(n)};"

DECLARATIONS = """\
#include <sycl/sycl.hpp>
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
#include <cassert>
#include <iostream>
namespace sx = sycl::ext::oneapi::experimental;
namespace ix = sycl::ext::intel::experimental;
template <class T> void elsewhere(T);
void tune(sycl::range<1> &);
float *get(), library(float *);
"""


def host(body, before=""):
    return f"{DECLARATIONS}{before}\nint main(int n, char **) {{\n  sycl::queue q;\n  {body}\n}}\n"


def launched(kernel, setup=NEW, size="sycl::nd_range<1>(n, 64)", before=""):
    return host(f"{setup}\n  q.parallel_for({size}, {kernel});", before)


def kernel_of(folder, source):
    (kernel,) = program_of(folder, source, "kernel.cpp", flags=("-fsycl",)).kernels
    return kernel


@pytest.mark.parametrize(
    ("setup", "size", "expected"),
    [
        ("", "sycl::nd_range<1>(n, 64)", 64),
        ("", "sycl::nd_range<2>{{size_t(n), 8}, {4, 8}}", 32),
        ("", "sycl::nd_range{sycl::range<1>(n), sycl::range<1>(96)}", 96),
        ("int w = 16; sycl::range<2> all(n, n), one(w, w);", "sycl::nd_range<2>(all, one)", 256),
        ("namespace s = sycl; auto both = s::nd_range<1>(n, 128);", "both", 128),
        ("sycl::range<3> g(1, 1, n), b(1, 2, 32);", "sycl::nd_range<3>(g * b, b)", 64),
        ("", "sycl::nd_range<1>(n, n > 9 ? 32 : 64)", 64),
        ("assert(n > 1);", "sycl::nd_range<1>(n, 64)", 64),
        ("struct P { int w; P(int) : w(96) {} }; const P p(n);", "sycl::nd_range<1>(n, p.w)", 96),
        ("", "sycl::nd_range<1>(n, n)", None),
        ("", "sycl::range<2>(8, 8)", None),
        ("", "{8, 8}", None),
        ("sycl::range<1> one(64); one[0] = n;", "sycl::nd_range<1>(n, one)", None),
        ("sycl::range<1> one(64); one *= 2;", "sycl::nd_range<1>(n, one)", None),
        ("sycl::range<1> one(64); tune(one);", "sycl::nd_range<1>(n, one)", None),
        ("sycl::range<1> one(64);", "sycl::nd_range<1>(n, one * 2)", None),
        ("int w = 16; std::cin >> w;", "sycl::nd_range<1>(n, w)", None),
    ],
)
def test_the_work_group_size_reaches_the_verdict(tmp_path, setup, size, expected):
    kernel = kernel_of(tmp_path, launched("[=](auto item) {}", setup, size))
    assert workload_of(kernel).most_threads == expected


DEFAULT = "#ifndef W\n#define W 8\n#endif"
FUNCTOR = "struct F { void operator()(sycl::nd_item<1> item) const {} };"


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        (launched(f"{ITEM} {{}}", before=DEFAULT, size="sycl::nd_range<1>(n, W)"), "W"),
        (launched(f"{ITEM} {{}}", size="sycl::nd_range<1>(n, std::min(n, 64))"), None),
        (launched("F{}", before=FUNCTOR), "64"),
        (launched("f", "F f;", before=FUNCTOR), "64"),
        (launched("f", "F f; elsewhere(f);", before=FUNCTOR), None),
        (launched("k", f"auto k = {ITEM} {{}};"), "64"),
        (launched("k", f"auto k = {ITEM} {{}}; elsewhere(k);"), None),
        (launched("k", f"auto k = {ITEM} {{}}; q.parallel_for(sycl::nd_range<1>(n, 8), k);"), None),
    ],
)  # fmt: skip
def test_a_required_size_is_that_of_every_launch(tmp_path, source, sizes):
    summaries = [fix.summary for fix in run_sycl_rule("launch-bounds", tmp_path, source).fixes]
    assert summaries == [f"add `[[sycl::reqd_work_group_size({sizes})]]`"] * bool(sizes)


def accessors(buffers):
    made = "auto in = a.get_access(h); sycl::accessor out{b, h};"
    launch = f"h.parallel_for(sycl::nd_range<1>(n, 64), {ITEM} {BODY});"
    return host(f"{buffers} q.submit([&](sycl::handler &h) {{ {made} {launch} }});")


@pytest.mark.parametrize(
    ("source", "safety"),
    [
        (launched(f"{ITEM} {BODY}"), "safe"),
        (launched(f"{ITEM} {BODY}", NEW.replace("float *", "auto ").replace("*", "")), "safe"),
        (launched(f"{ITEM} {BODY}", "float *in = get(), *out = get();"), "unsafe"),
        (launched(f"{ITEM} {{ out[0] = library(in); }}"), "unsafe"),
        (launched("[=, p = in](auto i) { p[0] = 1; out[0] = in[0]; }"), "unsafe"),
        (launched(f"{ITEM} {BODY}", NEW + " out = in;"), None),
        (launched(f"{ITEM} {BODY}", NEW + " out = in + 1;"), None),
        (launched(f"{ITEM} {{ out[0] = in[0]; item.barrier(); in[1] = out[1]; }}"), None),
        (launched(f"{ITEM} {{ out[0] = v[0].x(); }}", f"{NEW} {VECTORS}"), "safe"),
        (launched(f"{ITEM} {{ v[0].x() = w[1][2]; }}", f"{NEW} {VECTORS} auto w = v;"), None),
        (launched(f"{ITEM} {{ {ATOMIC}(out[0]) += in[0]; }}"), None),
        (accessors(BUFFERS), "safe"),
        (accessors("sycl::buffer<float> a{sycl::range<1>(n)}, b{a};"), "unsafe"),
        (accessors("sycl::buffer<float> a{sycl::range<1>(n)}, b{a, 0, 8};"), "unsafe"),
        (accessors(BUFFERS + " b = a;"), "unsafe"),
    ],
)  # fmt: skip
def test_restrict(tmp_path, source, safety):
    fixes = run_sycl_rule("restrict", tmp_path, source).fixes
    assert next(("unsafe" if fix.assumption else "safe" for fix in fixes), None) == safety


@pytest.mark.parametrize(
    ("statement", "keeps_its_place"),
    [
        ("out[item.get_global_id(0)] = sycl::sqrt(in[0]) + sycl::dot(v, v) + v.x();", False),
        ("item.barrier();", True),
        ("sycl::group_barrier(item.get_group());", True),
        ("sycl::group_barrier(item.get_sub_group());", True),
        ("float sum = sycl::reduce_over_group(item.get_group(), 1.f, sycl::plus<>());", True),
        ("counter += 1;", True),
        ("library(out);", True),
    ],
)
def test_what_orders_work_items(tmp_path, statement, keeps_its_place):
    first = f"sycl::float4 v; auto counter = {ATOMIC}(out[0]);"
    kernel = kernel_of(tmp_path, launched(f"{ITEM} {{ {first} {statement} }}"))
    effects = effects_of(kernel, kernel.body.named_children[-1])
    assert (effects.synchronizes or effects.opaque) == keeps_its_place


@pytest.mark.parametrize(
    ("before", "call", "product"),
    [
        ("", "sycl::pown(x, 2)", "x * x"),
        ("namespace cs = sycl;", "cs::pow(x, 2.f)", "x * x"),
        ("using sycl::pown;", "pown(x, 2)", "x * x"),
        ("namespace dpct { float pow(float, int); }", "dpct::pow(x, 2)", None),
        # With no using-directive this is the C function, for doubles.
        ("#include <cmath>", "pow(x, 2.f)", "decltype(pow(x, 2.f))(x) * x"),
        ("namespace cs { float pow(float, float); }", "cs::pow(x, 2.f)", None),
        ("", "sycl::powr(x, 2.f)", None),
        ("", "sycl::sqrt(sycl::pown(x, 2) - sycl::pown(in[1], 2))", None),
    ],
)
def test_powers(tmp_path, before, call, product):
    kernel = f"{ITEM} {{ float x = in[0]; out[0] = 2 * x + 1; out[1] = 1 / ({call}); }}"
    source = launched(kernel, before=before)
    rewritten = run_sycl_rule("pow-integer", tmp_path, source).rewritten()
    assert rewritten == source.replace(call, product or call)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (BODY, None),
        ("{ const int i = item.get_global_id(0); out[i] += in[i]; }", None),
        ("{ out[0] = item.get_sub_group().get_local_range()[0]; }", "sub-group"),
        ("{ reduce_over_group(item.get_group(), in[0], sycl::plus<>()); }", "sub-group"),
        ("{ out[0] = library(in); }", "not in sight"),
        ("{ volatile float *p = out; p[0] = p[1]; }", "synchronize"),
        ("{ const int i = item.get_local_id(0); out[i] += out[i + 8]; }", "another has written"),
        ("{ step(out, item.get_local_id(0)); }", "another has written"),
        ("{ tile[item.get_local_id(0)] = in[0]; out[0] = tile[1]; }", "share memory"),
    ],
)
def test_a_narrower_sub_group(tmp_path, body, reason):
    setup = NEW + " extern sycl::handler &cgh; sycl::local_accessor<float, 1> tile{64, cgh};"
    helper = "void step(float *p, int i) { p[i] += p[i + 8]; }"
    source = launched(f"{ITEM} {body}", setup, before=helper)
    found = run_sycl_rule("sub-group-size", tmp_path, source, **figures())
    assert (reason or "16 work-items") in found.findings[0].message
    assert ("item) [[sycl::reqd_sub_group_size(8)]] {" in found.rewritten()) == (reason is None)


def test_a_narrower_sub_group_is_offered_for_local_arrays_alone(tmp_path):
    source = launched(f"{ITEM} {BODY}")
    assert run_sycl_rule("sub-group-size", tmp_path, source, **figures(spill=0, private=512)).fixes
    assert not run_sycl_rule("sub-group-size", tmp_path, source, **figures(spill=0)).fixes


@pytest.mark.parametrize(
    "pointer", ["cells.get_pointer()", "cells.get_multi_ptr<sycl::access::decorated::no>()"]
)
def test_a_pointer_into_an_accessor_is_followed_past_an_offset(tmp_path, pointer):
    setup = BUFFERS + " extern sycl::handler &cgh; auto cells = a.get_access(cgh);"
    kernel = kernel_of(tmp_path, launched(f"{ITEM} {{ *({pointer} + 8 - n) = 1; }}", setup))
    effects = effects_of(kernel, kernel.body)
    assert not effects.opaque
    assert [region.variable.name for region in effects.stores] == ["cells"]


@pytest.mark.parametrize(
    ("size", "assumptions"),
    [("512", [None]), ("1024", []), ("n / 4", ["no work-group has more than 512 work-items"])],
)
def test_a_narrower_sub_group_must_leave_room_for_the_launch(tmp_path, size, assumptions):
    source = launched(f"{ITEM} {BODY}", size=f"sycl::nd_range<1>(n, {size})")
    [finding] = run_sycl_rule(
        "sub-group-size", tmp_path, source, **figures("pvc", simd=32)
    ).findings
    assert [fix.assumption for fix in finding.fixes] == assumptions


def test_no_sub_group_is_narrower_than_the_target_has(tmp_path):
    source = launched(f"{ITEM} [[intel::reqd_sub_group_size(32)]] {BODY}")
    found = run_sycl_rule("sub-group-size", tmp_path, source, **figures("pvc", simd=32))
    assert [found.rewritten(fix) for fix in found.fixes] == [source.replace("(32)", "(16)")]
    assert run_sycl_rule("sub-group-size", tmp_path, source, **figures("pvc")).findings == []


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        (launched(f"{ITEM} {BODY}"), figures("tgllp")),
        (launched(f"{ITEM} {BODY}"), figures("gfx90a")),
        (launched(f"{ITEM} {BODY}"), figures(spill=0)),
        (launched(f"{ITEM} {BODY}"), figures("pvc", grf=256)),
        (launched(f"{ITEM} {BODY}"), {}),
        (launched(f"{ITEM} {BODY}", size="sycl::nd_range<1>(n, 1024)"), figures()),
        (launched(f"{SUM}, [=](sycl::nd_item<1> item, auto &total) {{}}"), figures()),
        (launched(f"given, {ITEM} {BODY}", f"{NEW} auto given = sx::properties{{}};"), figures()),
        (launched("k", f"auto k = {ITEM} {{}}; elsewhere(k);"), figures()),
    ],
)
def test_no_large_register_file(tmp_path, source, seen):
    assert run_sycl_rule("grf-size", tmp_path, source, **seen).fixes == []


def test_the_large_register_file_is_taken_back(tmp_path):
    setup = "sx::launch_config config{sycl::nd_range<1>(n, 64), sx::properties{ix::grf_size<256>}};"
    source = host(f"{setup} sx::nd_launch(q, config, {ITEM} {{}});")
    found = run_sycl_rule("grf-size", tmp_path, source, **figures(spill=0, grf=256))
    assert found.rewritten() == source.replace("<256>", "<128>")
    assert not found.fixes[0].cost


def test_the_include_keeps_line_ends_and_stays_out_of_branches(tmp_path):
    before = (
        "#ifdef OLD\n#include <CL/sycl.hpp>\n#else\n#include <sycl/sycl.hpp>\n#endif\nint syclex;"
    )
    source = launched(f"{ITEM} {BODY}").replace(DECLARATIONS, before).replace("\n", "\r\n")
    text = run_sycl_rule("grf-size", tmp_path, source, **figures()).rewritten()
    assert "#endif\r\n#include <sycl/ext/intel/experimental/grf_size_properties.hpp>\r\n" in text
    assert "sycl::ext::oneapi::experimental::nd_launch(q, " in text
    assert text.count("\n") == text.count("\r\n")


@pytest.mark.parametrize(
    ("accessor", "fits"),
    [
        ("sycl::local_accessor<float, 2> tile({8, 8}, h);", True),
        ("sycl::local_accessor<float, 1> tile(sycl::range<1>(16000), h);", False),
        ("sycl::local_accessor<float, 1> tile(sycl::range<1>(n), h);", False),
        ("sycl::local_accessor<float, 1> make(sycl::handler &); auto tile = make(h);", False),
        ("sycl::accessor<float, 1, sycl::access::mode::read_write, sycl::target::local>"
         " tile(16000, h);", False),
    ],
)  # fmt: skip
def test_an_array_goes_to_local_memory_only_if_there_is_room(tmp_path, accessor, fits):
    kernel = f"{ITEM} {{ float own[70]; own[n] = 1; out[0] = own[item.get_local_id(0)]; }}"
    launch = f"h.parallel_for(sycl::nd_range<1>(n, 64), {kernel});"
    source = host(f"{NEW} q.submit([&](sycl::handler &h) {{ {accessor} {launch} }});")
    fixes = run_sycl_rule("indexed-array", tmp_path, source, **figures(private=4480)).fixes
    assert [bool(fix.cost) for fix in fixes] == [True] * fits


def test_kernels_are_found_where_the_parser_cannot_see_them(tmp_path):
    source = """\
void step(sycl::nd_item<1> item) {}
#define LAUNCH(f) q.parallel_for(all, [=](sycl::nd_item<1> item) { f(item); })
void behind_a_macro(sycl::queue q, sycl::nd_range<1> all) { LAUNCH(step); }
void reducing(sycl::queue q, sycl::nd_range<1> all, float *out) {
  q.parallel_for<class Sum>(all, sycl::reduction(out, sycl::plus<>()), [=](auto i, auto &sum) {});
}
"""
    program = program_of(tmp_path, source, "kernel.cpp", flags=("-fsycl",))
    blank = figures()["measurements"][0].resources
    compiled = [
        replace(blank, name="hidden", file=str(program.unit.path), line=3),
        replace(blank, name="sycl::_V1::detail::reduction::MainKrn<reducing()::Sum, 1>"),
    ]
    found = owners(program, compiled)
    assert [found[each.name].name for each in compiled] == ["step", "lambda in reducing"]


WIDE = "sycl::nd_range<1>(128, 128)"


@pytest.mark.parametrize(
    ("before", "other"),
    [
        (f"using G = F; void run(sycl::queue q) {{ q.parallel_for({WIDE}, G{{}}); }}", "run(q);"),
        ("struct G : F {};", f"q.parallel_for({WIDE}, G{{}});"),
        ("", f"F f; q.parallel_for({WIDE}, [=](auto item) {{ f(item); }});"),
    ],
)
def test_a_functor_may_run_without_its_name(tmp_path, before, other):
    source = launched("F{}", other, before=f"{FUNCTOR} {before}")
    assert not run_sycl_rule("launch-bounds", tmp_path, source).safe_fixes


def test_a_captured_closure_has_its_own_copy_of_a_pointer(tmp_path):
    setup = f"{NEW} auto old = [=] {{ return out[0]; }};"
    source = launched(f"{ITEM} {{ out[0] = in[0]; out[0] += old(); }}", setup)
    assert not run_sycl_rule("restrict", tmp_path, source).safe_fixes


@pytest.mark.parametrize(("store", "is_offered"), [("out[0] = 1", True), ("put(out)", False)])
def test_no_alias_needs_an_accessor_that_is_only_indexed(tmp_path, store, is_offered):
    made = "auto x = a.get_access(h), y = a.get_access(h); sycl::accessor out{b, h};"
    launch = f"h.single_task([=] {{ x[0] = y[0]; {store}; }});"
    helper = "void put(const sycl::accessor<float, 1> &to) { to[0] = 1; }"
    source = host(f"{BUFFERS} q.submit([&](sycl::handler &h) {{ {made} {launch} }});", helper)
    assert bool(run_sycl_rule("restrict", tmp_path, source).safe_fixes) == is_offered
