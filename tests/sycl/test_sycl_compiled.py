"""SYCL from the command line to the patched file, with icpx."""

import re

from support.command import lay_out, regfix
from support.sycl import figures, run_sycl_rule
from support.toolbox import bench

WIDE = "[=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]]"


def lines(count, pattern):
    return "".join(f"    {pattern.format(k, (k + 1) % count)}\n" for k in range(count))


# `early` holds its values only because its loads come first; `needy` needs them all.
SPILLING = f"""\
#include <sycl/sycl.hpp>
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>
namespace sx = sycl::ext::oneapi::experimental;

void modest(sycl::queue &q, float *out, int n) {{
  sx::nd_launch(q, sx::launch_config{{sycl::nd_range<1>(n, 64),
                      sx::properties{{sycl::ext::intel::experimental::grf_size<256>}}}},
                {WIDE} {{ out[item.get_global_id(0)] = 1; }});
}}

void early(sycl::queue &q, int n) {{
  double *in = sycl::malloc_device<double>(n, q), *out = sycl::malloc_device<double>(n, q);
  q.parallel_for<class Early>(sycl::nd_range<1>(n, 64), {WIDE} {{
    const int i = item.get_global_id(0);
{lines(34, "const double v{0} = in[i + {0} * n];")}{lines(34, "out[i + {0} * n] = v{0} * v{0};")}\
  }});
}}

void needy(sycl::queue &q, double *data, int n) {{
  q.parallel_for<class Needy>(sycl::nd_range<1>(n, 64), {WIDE} {{
    const int i = item.get_sub_group().get_local_id();
    double v[40];
#pragma unroll
    for (int k = 0; k < 40; k++) v[k] = data[i + 32 * k];
    for (int step = 0; step < n; step++) {{
{lines(40, "  v[{0}] *= v[{1}];")}    }}
#pragma unroll
    for (int k = 0; k < 40; k++) data[i + 32 * k] = v[k];
  }});
}}
"""

LAUNCH_FORMS = """\
#include <sycl/sycl.hpp>
namespace sx = sycl::ext::oneapi::experimental;

struct Functor {
  float *out;
  void operator()(sycl::nd_item<1> item) const { out[item.get_global_id(0)] = 1; }
};

void launch(sycl::queue &q, sycl::queue *other, float *out, size_t n, sycl::event earlier) {
  const sycl::nd_range<1> all(n, 64);
  q.parallel_for(all, Functor{out});
  q.submit([&](sycl::handler &cgh) {
    cgh.parallel_for<class Handler>(
        all, [=](sycl::nd_item<1> item) [[sycl::reqd_work_group_size(64)]] { out[0] = 2; });
  });
  other->parallel_for(n, [=](sycl::id<1> i) { out[i] = 3; });
  q.parallel_for({n, n}, [=](sycl::item<2> item) { out[item.get_linear_id()] = 4; });
  q.parallel_for(all, [=](auto item) { out[1] = 5; }).wait();
  q.parallel_for<class Dependent>(all, earlier, [=](sycl::nd_item<1> item) { out[2] = 6; });
  q.single_task([=] { out[3] = 7; });
  sx::nd_launch(q, all, [=](sycl::nd_item<1> item) { out[4] = 8; });
  auto held = [=](sycl::nd_item<1> item) { out[5] = 9; };
  q.parallel_for(all, held);
  q.parallel_for(all, sx::properties{sx::sub_group_size<16>},
                 [=](sycl::nd_item<1> item) { out[6] = 10; });
}
"""


def test_a_spill_ends_for_free_where_it_can_and_else_with_the_large_register_file(tmp_path):
    lay_out(tmp_path, {"k.cpp": SPILLING})
    options = ("--arch", "bmg", "--accept-trades", "--effort", "quick")
    # icpx warns of `grf_size` beside a required sub-group size, which would drop the edit.
    options += ("--", "-Wno-ignored-attributes")
    done = regfix(tmp_path, "apply", "k.cpp", *options)
    assert done.status == 0, done.err
    assert re.search(r"Early +confirmed\n.*\d → 0 B spilled", done.out), done.out
    assert re.search(r"Needy +trade\n.*\d → 0 B spilled", done.out), done.out
    assert "throws on a CPU device" in " ".join(done.out.split())
    after = bench(tmp_path / "k.cpp", "bmg").measure()
    seen = {name: (k.spill_bytes, k.grf_mode, k.simd_width) for name, k in after.items()}
    assert seen == {"modest": (0, 128, 32), "early": (0, 128, 32), "needy": (0, 256, 32)}


def test_every_launch_form_gets_the_large_register_file(tmp_path):
    found = run_sycl_rule("grf-size", tmp_path, LAUNCH_FORMS, **figures())
    (tmp_path / "kernel.cpp").write_text(found.rewritten())
    compiled = bench(tmp_path / "kernel.cpp", "dg2")
    kernels = compiled.toolbox.measure(compiled.unit, compiled.target)
    assert [kernel.grf_mode for kernel in kernels] == [256] * 10, found.rewritten()
    assert [kernel.max_threads for kernel in kernels if kernel.max_threads] == [64]
    assert sum("deprecated" in (fix.caveat or "") for fix in found.fixes) == 3


def test_rematerializing_is_for_other_vendors_only(tmp_path):
    source = f"""\
#include <sycl/sycl.hpp>
void launch(sycl::queue &q, float *data, int n) {{
  q.parallel_for(sycl::nd_range<1>(n, 64), [=](sycl::nd_item<1> item) {{
    float x = data[item.get_global_id(0)];
    for (int k = 0; k < n; k++) {{
{lines(8, "  data[k + {0}] += sycl::sqrt(x * x + {0}) * (x - {1});")}    }}
  }});
}}
"""
    assert run_sycl_rule("rematerialize", tmp_path, source, **figures()).fixes == []
    found = run_sycl_rule("rematerialize", tmp_path, source, **figures("gfx90a"))
    compiled = bench(tmp_path / "kernel.cpp", "gfx90a")
    before = compiled.measure()["launch"]
    after = compiled.measure({compiled.unit.path: found.rewritten().encode()})["launch"]
    # Only an `asm` whose guard holds can change the code.
    assert after.code_bytes != before.code_bytes
