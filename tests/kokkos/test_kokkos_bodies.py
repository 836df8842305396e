"""What the rules may do in a Kokkos kernel's body."""

from support.kokkos import by_label, kokkos_program, run_on_host

from regfix.analysis.launch.block_bound import block_bound
from regfix.project.settings import KernelFacts
from regfix.registry import rule_named
from regfix.rewrite.inlining import force_inline_edit, no_inline_edit
from regfix.rule import Context
from regfix.semantic.instances import obstacle_of, standing_doubts
from regfix.semantic.unknown import Unknown
from regfix.source.edit import apply_edits

# The load of `b(i)` can sink to its use, unless something between may change it.
EARLY = """const double early = b(i);
    double u = a(i) / s;
    {}
    u = u * u + 1;
    u = u / (u + s);
    u = u * u + 2;
    out(i) = early * u;"""
BODIES = {
    "nothing between": ("", "own"),
    "a store to another allocation": ("c(i) = u;", "own"),
    "a store to a copy": ("same(i) = u;", "own"),
    "a store to a subview": ("part(i) = u;", "own"),
    "a store to borrowed memory": ("lent(i) = u;", "own"),
    "a store by address": ("b.data()[i] = u;", "own"),
    "an atomic": ("Kokkos::atomic_add(&b(i), u);", "own"),
    "an atomic view": ("atomic(i) += u;", "own"),
    "a store that only the host makes": ("KOKKOS_IF_ON_HOST((b(i) = u;))", "own"),
    "a store to what is a copy on the host": ("chosen(i) = u;", "own"),
    "a fence": ("Kokkos::memory_fence();", "own"),
    "a store to a copy that was assigned": ("later(i) = u;", "last"),
    "a store to a parameter": ("c(i) = u;", "given"),
}


def launches(place):
    return "".join(
        f'  Kokkos::parallel_for("{label}", 8, KOKKOS_LAMBDA(int i) {{\n'
        f"    {EARLY.format(between)}\n  }});\n  show(out);\n"
        for label, (between, where) in BODIES.items()
        if where == place
    )


SOURCE = f"""
using V = Kokkos::View<double *>;
using Team = Kokkos::TeamPolicy<>::member_type;
using Scratch = Kokkos::View<double *, Kokkos::DefaultExecutionSpace::scratch_memory_space>;
void show(V x);

struct Step {{
  struct Stated {{}}; struct Unstated {{}};
  V a, b, c, out;
  double s;
  KOKKOS_FUNCTION void operator()(Stated, int i) const {{
    {EARLY.format("out(i) = u;")}
  }}
  KOKKOS_FUNCTION void operator()(Unstated, int i) const {{
    {EARLY.format("out(i) = u;")}
  }}
}};

void given(V a, V b, V c, V out, double s) {{
{launches("given")}
  const Step step{{a, b, c, out, s}};
  Kokkos::parallel_for("stated", Kokkos::RangePolicy<Step::Stated>(0, 8), step);
  Kokkos::parallel_for("unstated", Kokkos::RangePolicy<Step::Unstated>(0, 8), step);
  const auto teams = Kokkos::TeamPolicy<>(8, 1).set_scratch_size(0, Kokkos::PerTeam(64));
  Kokkos::parallel_for("a barrier", teams, KOKKOS_LAMBDA(const Team &team) {{
    const int i = team.league_rank();
    {EARLY.format("team.team_barrier();")}
  }});
  Kokkos::parallel_for("a single", teams, KOKKOS_LAMBDA(const Team &team) {{
    const int i = team.league_rank();
    {EARLY.format("Kokkos::single(Kokkos::PerThread(team), [] {});")}
  }});
  Kokkos::parallel_for("scratch", teams, KOKKOS_LAMBDA(const Team &team) {{
    const int i = team.league_rank();
    Scratch first(team.team_scratch(0), 4), second = first;
    {EARLY.format("second(0) = u;").replace("b(i)", "first(0)")}
  }});
  Kokkos::parallel_for("power", 8, KOKKOS_LAMBDA(int i) {{
    out(i) = Kokkos::pow(a(i), 2) * Kokkos::pow(s, 3.0);
  }});
  show(out);
  Kokkos::parallel_for("power of a call", 8, KOKKOS_LAMBDA(int i) {{
    out(i) = Kokkos::pow(a(int(Kokkos::atomic_fetch_add(&c(i), 1.0)) % 2), 2);
  }});
  show(out);
  Kokkos::parallel_for("angle", 8, KOKKOS_LAMBDA(int i) {{
    const double angle = a(i);
    out(i) = Kokkos::sin(angle) / Kokkos::cos(angle);
  }});
  show(out);
}}

void own(double s) {{
  V a("a", 8), b("b", 9), c("c", 8), out("out", 8), same = b, lent(b.data(), 8), later("later", 8);
  V part(b, Kokkos::make_pair(0, 8));
  Kokkos::View<double *, Kokkos::MemoryTraits<Kokkos::Atomic>> atomic = b;
  V chosen = std::is_same_v<V::memory_space, Kokkos::HostSpace> ? b : c;
  Kokkos::deep_copy(c, double(b.extent(0)));
  Kokkos::parallel_for(8, KOKKOS_LAMBDA(int i) {{ a(i) = i + 1; b(i) = 2 * i + 1; }});
{launches("own")}  later = b;
{launches("last")}}}

void show(V x) {{ for (int i = 0; i < 8; i++) printf("%.9g ", x(i)); }}

int main() {{
  Kokkos::ScopeGuard guard;
  own(0.5);
  V a("a", 8), b("b", 8), c("c", 8), out("out", 8);
  Kokkos::deep_copy(a, 3.0);
  given(a, b, b, out, 0.5);
}}
"""


def passes_all(fix, original):
    return b"+ 2;\n    const double early" in apply_edits(original, fix.edits)


def test_views_may_alias_unless_they_are_shown_or_stated_to_be_apart(tmp_path):
    stated = {"stated": KernelFacts(no_overlap=frozenset({"out"}))}
    program = kokkos_program(tmp_path, SOURCE, kernels=stated)
    kernels, original = by_label(program), program.project.read(program.unit.path)
    assert kernels.keys() >= BODIES.keys()
    unread = [label for label, k in kernels.items() if obstacle_of(k) or standing_doubts(k)]
    assert unread == ["a store that only the host makes"]

    def safe_fixes(rule, label):
        found = rule_named(rule).find(kernels[label], Context(program.project.settings, ()))
        safe = ([fix for fix in each.fixes if not fix.assumption] for each in found)
        return [fixes[0] for fixes in safe if fixes]

    found = {label: safe_fixes("early-definition", label) for label in kernels}
    moves = {label: fix for label in found for fix in found[label] if "`early` down" in fix.summary}
    assert {label for label, fix in moves.items() if passes_all(fix, original)} == {
        "nothing between", "a store to another allocation", "stated",
    }  # fmt: skip
    fixes = list(moves.values())
    fixes += [*safe_fixes("pow-integer", "power"), *safe_fixes("sincos", "angle")]
    fixes += safe_fixes("pow-integer", "power of a call")
    patched = apply_edits(original, [edit for fix in fixes for edit in fix.edits])
    assert b"a(i) * a(i) * (s * s * s)" in patched and b"sincos(angle, " in patched
    assert patched.count(b"atomic_fetch_add") == 1 and b"_base * " in patched
    (tmp_path / "patched.cpp").write_bytes(patched)
    assert run_on_host(tmp_path / "patched.cpp") == run_on_host(program.unit.path) != ""


NATIVE = """
__global__ void plain(double *x) {}
__global__ void sized_by_view(double *x) {}
__global__ void launched_by_body(double *x) {}
KOKKOS_INLINE_FUNCTION double helper(double x) { return x; }
void by_back_end(Kokkos::View<double *> x) {
  constexpr bool on_host = std::is_same_v<Kokkos::DefaultExecutionSpace, Kokkos::Serial>;
  constexpr int power = on_host ? 3 : 2;
  constexpr int two = 2;
  using Real = std::conditional_t<on_host, double, float>;
  Kokkos::parallel_for("fixed", 8, KOKKOS_LAMBDA(int i) { x(i) = Kokkos::pow(x(i), two); });
  Kokkos::parallel_for("power", 8, KOKKOS_LAMBDA(int i) { x(i) = Kokkos::pow(x(i), power); });
  Kokkos::parallel_for("angle", 8, KOKKOS_LAMBDA(int i) {
    const Real angle = x(i);
    x(i) = Kokkos::sin(angle) * Kokkos::cos(angle);
  });
}
int main() {
  Kokkos::View<double *> x("x", 8);
  Kokkos::View<int> size("size");
  int threads = 64;
  plain<<<1, threads>>>(x.data());
  Kokkos::deep_copy(threads, size);
  sized_by_view<<<1, threads>>>(x.data());
  launched_by_body<<<1, 64>>>(x.data());
  Kokkos::parallel_for(Kokkos::RangePolicy<Kokkos::Serial>(0, 1),
                       [=](int) { launched_by_body<<<1, 1024>>>(x.data()); });
}
"""


def test_kokkos_hides_no_launch_and_its_functions_stay_portable(tmp_path):
    program = kokkos_program(tmp_path, NATIVE)
    bounds = {kernel.name: block_bound(kernel) for kernel in program.kernels}
    assert bounds["plain"].value == 64 and isinstance(bounds["sized_by_view"], Unknown)
    assert getattr(bounds["launched_by_body"], "value", 1024) == 1024
    (helper,) = program.functions_named("helper")
    assert not (obstacle_of(helper) or no_inline_edit(helper) or force_inline_edit(helper))
    kernels, context = by_label(program), Context(program.project.settings, ())
    assert not any(map(obstacle_of, kernels.values()))
    rules = [rule_named(name) for name in ("pow-integer", "sincos")]
    found = ((label, f) for label, k in kernels.items() for r in rules for f in r.find(k, context))
    assert {label for label, f in found if any(not fix.assumption for fix in f.fixes)} == {"fixed"}
