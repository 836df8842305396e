"""Kokkos files from the command line, with the real compilers."""

import shlex
import shutil
from pathlib import Path

from support.command import database, lay_out, regfix
from support.kokkos import CUDA_FLAGS, HIP_FLAGS, WRAPPER, run_on_host

EXAMPLE = Path(__file__).parents[2] / "examples/reactor.cpp"
VIEWS = """\
#include <Kokkos_Core.hpp>
using V = Kokkos::View<double *>;
struct Light {};
struct Heavy {};
template <class T> struct F {
  V x;
  KOKKOS_FUNCTION void operator()(Light, int i) const { x(i) *= T(2); }
  KOKKOS_FUNCTION void operator()(Heavy, int i) const {
    x(i) = pow(x(i), 2) + pow(x(i + 1), 3) + pow(x(i + 2), 2);
  }
};
void run(V x, V y, int n) {
  Kokkos::parallel_for("light", Kokkos::RangePolicy<Light>(0, n), F<int>{x});
  Kokkos::parallel_for("light", Kokkos::RangePolicy<Light>(0, n), F<float>{x});
  Kokkos::parallel_for("heavy", Kokkos::RangePolicy<Heavy>(0, n), F<int>{x});
  Kokkos::parallel_for("energy", n, KOKKOS_LAMBDA(int i) {
    y(i) = pow(x(i), 2) + pow(x(i + 1), 3) + pow(x(i + 2), 2);
  });
  Kokkos::deep_copy(y, 1.0);
}
"""
PRODUCTS = "x(i) * x(i) + x(i + 1) * x(i + 1) * x(i + 1) + x(i + 2) * x(i + 2);"


def compiles(commands, name):
    return [each for each in commands if any(Path(word).name == name for word in each)]


def test_views_get_their_powers_through_nvcc_wrapper(tmp_path, commands):
    lay_out(tmp_path, {"views.cpp": VIEWS})
    database(tmp_path, ("views.cpp", shlex.join([str(WRAPPER), *CUDA_FLAGS])))

    table = regfix(tmp_path, "report", "views.cpp", "-p", ".").out
    assert "7  light (Light, RangePolicy), worst of 2" in table
    assert "8  heavy (Heavy, RangePolicy)" in table and "16  energy (RangePolicy)" in table
    assert "kernels of its own" in table and "Impl" not in table and "EmptyKernel" not in table
    for old_name, lines in (("F::operator()", [7, 8]), ("run", [16]), ("heavy", [8])):
        options = ("-p", ".", "--kernel", old_name, "--output-format", "json")
        kernels = regfix(tmp_path, "report", "views.cpp", *options).json["kernels"]
        assert [kernel["line"] for kernel in kernels] == lines

    assert regfix(tmp_path, "apply", "views.cpp", "-p", ".").status == 0
    assert (tmp_path / "views.cpp").read_text().count(PRODUCTS) == 2
    assert 3 <= len(compiles(commands, "views.cpp")) <= 6


def test_the_example_stops_spilling_and_computes_the_same(tmp_path):
    source = Path(shutil.copy(EXAMPLE, tmp_path))
    before = run_on_host(source, "64", "20")
    options = ("--arch", "gfx90a", "--effort", "quick", "--output-format", "json")
    found = regfix(tmp_path, "suggest", source.name, *options, "--", *HIP_FLAGS).json
    react = next(kernel for kernel in found["kernels"] if kernel["name"] == "react")
    assert (react["verdict"], react["policy"]) == ("confirmed", "RangePolicy")
    assert react["before"][0]["spill_bytes"] > 200 and react["after"][0]["spill_bytes"] == 0

    assert regfix(tmp_path, "apply").status == 0
    assert '"react", Kokkos::RangePolicy<Kokkos::LaunchBounds<256, ' in source.read_text()
    assert "Kokkos::pow" not in source.read_text()
    assert run_on_host(source, "64", "20") == before
