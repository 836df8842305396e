"""`LaunchBounds` in every way that a policy is written, and where it must stay out."""

from support.kokkos import by_label, kokkos_program, run_on_host

from regfix.dialects.kokkos.launches import policy_names, tag_of
from regfix.rewrite.kokkos_bounds import Bounds, bounds_of
from regfix.source.edit import apply_edits

SOURCE = """
using V = Kokkos::View<double *>;
using Team = Kokkos::TeamPolicy<>::member_type;
#define OVER(n) Kokkos::RangePolicy<>(0, n)

template <class T> struct Steps {
  struct Own {}; struct First {}; struct Second {};
  using own_policy = Kokkos::RangePolicy<Own>;
  typedef Kokkos::RangePolicy<First> first_policy;
  V x;
  KOKKOS_FUNCTION void operator()(Own, int i) const { x(i) += 1; }
  KOKKOS_FUNCTION void operator()(First, int i) const { x(i) += 2; }
  KOKKOS_FUNCTION void operator()(Second, int i) const;
  // Copying the functor refers to it, which must not tie every launch to every operator.
  virtual void run(int n) {
    Kokkos::parallel_for("alias", own_policy(0, n), *this);
    Kokkos::parallel_for("alias in use", first_policy(0, n), *this);
    (void)first_policy(0, n).chunk_size();
    Kokkos::parallel_for("tagged", Kokkos::RangePolicy<Second>(0, n), *this);
  }
};
template <class T> KOKKOS_FUNCTION void Steps<T>::operator()(Second, int i) const { x(i) *= 3; }

template <class F> void each(const char *label, int n, F f) { Kokkos::parallel_for(label, n, f); }

void ranges(V x, int n, Kokkos::RangePolicy<> given) {
  Kokkos::parallel_for("count", n, KOKKOS_LAMBDA(int i) { x(i) += i; });
  Kokkos::parallel_for("deduced", Kokkos::RangePolicy(0, n), KOKKOS_LAMBDA(int i) { x(i) += 4; });
  Kokkos::parallel_for("bounded", Kokkos::RangePolicy<Kokkos::LaunchBounds<512>>(0, n),
                       KOKKOS_LAMBDA(int i) { x(i) += 5; });
  Kokkos::RangePolicy<> shared(0, n);
  Kokkos::parallel_for("shared", shared, KOKKOS_LAMBDA(int i) { x(i) += 6; });
  Kokkos::parallel_for("shared too", shared, KOKKOS_LAMBDA(int i) { x(i) += 7; });
  Kokkos::parallel_for("parameter", given, KOKKOS_LAMBDA(int i) { x(i) += 8; });
  Kokkos::parallel_for("macro", OVER(n), KOKKOS_LAMBDA(int i) { x(i) += 9; });
  each("wrapped", n, KOKKOS_LAMBDA(int i) { x(i) += 10; });
  double sum = 0;
  Kokkos::parallel_reduce("reduce", n, KOKKOS_LAMBDA(int i, double &s) { s += x(i); }, sum);
  Kokkos::parallel_scan("scan", n, KOKKOS_LAMBDA(int i, double &s, bool last) {
    s += i;
    if (last) x(i) += s + sum;
  });
  Kokkos::parallel_for("native", n, KOKKOS_LAMBDA(int i) {
    KOKKOS_IF_ON_DEVICE((x(i) += blockDim.y;))
  });
}

void tiles(V x, int n) {
  using Rank = Kokkos::Rank<2>;
  Kokkos::parallel_for("tiled", Kokkos::MDRangePolicy<Rank>({0, 0}, {n, 1}),
                       KOKKOS_LAMBDA(int i, int j) { x(i) += j + 1; });
  Kokkos::parallel_for("large tile", Kokkos::MDRangePolicy<Rank>({0, 0}, {n, 1}, {32, 16}),
                       KOKKOS_LAMBDA(int i, int j) { x(i) += j + 2; });
  Kokkos::parallel_for("any tile", Kokkos::MDRangePolicy<Rank>({0, 0}, {n, 1}, {n, 1}),
                       KOKKOS_LAMBDA(int i, int j) { x(i) += j + 3; });
}

void teams(V x, int n, int size) {
  Kokkos::parallel_for("auto team", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                       KOKKOS_LAMBDA(const Team &t) { x(t.league_rank()) += 1; });
  Kokkos::TeamPolicy<> policy(n, size);
  Kokkos::parallel_for("any team", policy.set_scratch_size(0, Kokkos::PerTeam(64)),
                       KOKKOS_LAMBDA(const Team &t) { x(t.league_rank()) += 2; });
  if (n > 100)
    Kokkos::parallel_for("large team", Kokkos::TeamPolicy<>(n, 64, 8),
                         KOKKOS_LAMBDA(const Team &t) { x(t.league_rank()) += 3; });
}

// Not run: OpenMP has no such teams.
#define UPPER_AND_TILE {64, 64}, {32, 16}
#define LAUNCH(label, n, ...) Kokkos::parallel_for(label, n, __VA_ARGS__)
using Teams = Kokkos::TeamPolicy<>;
struct Hiding {
  void own() { using Teams = int; Teams unused; }
  void global(V x) { Kokkos::parallel_for("large", Teams(8, 512), KOKKOS_LAMBDA(Team) {}); }
};
template <class P> void either(P p, V x) {
  Kokkos::parallel_for("count or policy", p, KOKKOS_LAMBDA(int i) { x(i) = 1; });
}
template <class T> void sized(T size) {
  Kokkos::parallel_for("generic size", Kokkos::TeamPolicy<>(8, size), KOKKOS_LAMBDA(Team) {});
}
template <class... P> void packed() {
  Kokkos::parallel_for("pack", Kokkos::RangePolicy<P...>(0, 8), KOKKOS_LAMBDA(int) {});
}
template <unsigned R> void ranked(Kokkos::Array<int64_t, R> ends) {
  Kokkos::parallel_for("generic rank", Kokkos::MDRangePolicy<Kokkos::Rank<R>>(ends, ends),
                       KOKKOS_LAMBDA(int, int) {});
}
struct Idle { KOKKOS_FUNCTION void operator()(int) const {} };
template <class F> struct Runner {
  F f;
  void run() { Kokkos::parallel_for("member", Kokkos::RangePolicy<>(0, 8), f); }
};
template <class Space> struct Sizes { static constexpr int team = 512; };
template <> struct Sizes<Kokkos::DefaultExecutionSpace> { static constexpr int team = 64; };
KOKKOS_FUNCTION int elsewhere(int);
KOKKOS_INLINE_FUNCTION void fill(const Team &t, V x) {
  Kokkos::parallel_for(Kokkos::TeamThreadRange(t, 8), [&](int i) { Kokkos::atomic_inc(&x(i)); });
}
struct Ranked { const Team &t; int rank = t.team_rank(); };
#ifndef _OPENMP
void sizes(V x, int n) {
  using Space = Kokkos::DefaultExecutionSpace;
  constexpr int by_trait = std::is_same_v<Space, Kokkos::Serial> ? 512 : 64;
  Kokkos::parallel_for("by trait", Kokkos::TeamPolicy<>(n, by_trait), KOKKOS_LAMBDA(Team) {});
  Kokkos::parallel_for("specialised", Kokkos::TeamPolicy<>(n, Sizes<Space>::team),
                       KOKKOS_LAMBDA(Team) {});
  auto width = KOKKOS_LAMBDA() { KOKKOS_IF_ON_DEVICE((return blockDim.y;)) return 1u; };
  Kokkos::parallel_for("captured", n, KOKKOS_LAMBDA(int i) { x(i) = width(); });
  Kokkos::parallel_for("unseen", n, KOKKOS_LAMBDA(int i) { x(i) = elsewhere(i); });
}
void by_back_end(int n) {
#ifdef KOKKOS_ENABLE_HIP
  const int team = 512;
#else
  const int team = 64;
#endif
  Kokkos::parallel_for("by #if", Kokkos::TeamPolicy<>(n, team), KOKKOS_LAMBDA(Team) {});
}
#endif
void automatic(V x, int n, double sum) {
  Kokkos::parallel_reduce("shared out", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                          KOKKOS_LAMBDA(const Team &t, double &s) {
    fill(t, x);
    t.team_barrier();
    Kokkos::single(Kokkos::PerTeam(t), [&] { s += x(t.league_rank()); });
  }, sum);
  Kokkos::parallel_reduce("each adds", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                          KOKKOS_LAMBDA(const Team &t, double &s) { s += 10; }, sum);
  Kokkos::parallel_for("each counts", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                       KOKKOS_LAMBDA(const Team &t) { Kokkos::atomic_inc(&x(0)); });
  Kokkos::parallel_for("kept", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                       KOKKOS_LAMBDA(const Team &t) { x(Ranked{t}.rank) = 1; });
}
void traps(V x, int n) {
  sized(Kokkos::AUTO);
  packed<Kokkos::DefaultExecutionSpace>();
  ranked<2>({8, 8});
  Runner<Idle>().run();
  Kokkos::parallel_for("small", Teams(8, 64), KOKKOS_LAMBDA(Team t) { x(0) = 2; });
  Kokkos::parallel_for("by rank", Kokkos::TeamPolicy<>(n, Kokkos::AUTO),
                       KOKKOS_LAMBDA(Team t) { x(t.team_rank()) = 3; });
  Kokkos::parallel_for("tile in macro",
                       Kokkos::MDRangePolicy<Kokkos::Rank<2>>({0, 0}, UPPER_AND_TILE),
                       KOKKOS_LAMBDA(int i, int j) { x(i) = j; });
  LAUNCH("launch in macro", n, KOKKOS_LAMBDA(int i) { x(i) = 4; });
  either(n, x);
  either(Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace>(0, n), x);
}

int main() {
  Kokkos::ScopeGuard guard;
  V x("x", 8);
  Steps<int> steps;
  steps.x = x;
  steps.run(8);
  ranges(x, 8, Kokkos::RangePolicy<>(0, 8));
  tiles(x, 8);
  teams(x, 8, 1);
  for (int i = 0; i < 8; i++) printf("%g ", x(i));
}
"""
BOUND = "Kokkos::LaunchBounds<512, 1>"
# The smallest bound that will do, and what is written.
PROVEN = {
    "alias": (128, f"own_policy = Kokkos::RangePolicy<Own, {BOUND}>;"),
    "tagged": (128, f"Kokkos::RangePolicy<Second, {BOUND}>(0, n)"),
    "count": (128, f'"count", Kokkos::RangePolicy<{BOUND}>(0, n), '),
    "deduced": (128, f'"deduced", Kokkos::RangePolicy<{BOUND}>(0, n), '),
    "bounded": (128, f'"bounded", Kokkos::RangePolicy<{BOUND}>(0, n),'),
    "reduce": (128, f'"reduce", Kokkos::RangePolicy<{BOUND}>(0, n), '),
    "scan": (128, f'"scan", Kokkos::RangePolicy<{BOUND}>(0, n), '),
    "tiled": (256, f'"tiled", Kokkos::MDRangePolicy<Rank, {BOUND}>('),
    "large tile": (512, f'"large tile", Kokkos::MDRangePolicy<Rank, {BOUND}>('),
    "auto team": (128, f"Kokkos::TeamPolicy<{BOUND}>(n, Kokkos::AUTO)"),
    "shared out": (128, f'"shared out", Kokkos::TeamPolicy<{BOUND}>(n, Kokkos::AUTO)'),
    "large team": (512, f"Kokkos::TeamPolicy<{BOUND}>(n, 64, 8)"),
}
ASSUMED = {
    "any tile": "tile size rests on `n`",
    "any team": "rests on `size`",
    "native": "blockDim",
    "by rank": "team_rank",
    "each adds": "may add to `s`",
    "each counts": "runs the atomic",
    "kept": "its team is handed on",
    "captured": "blockDim",
    "unseen": "`elsewhere`, which is not in sight",
    "by trait": "rests on `by_trait`",
    "by #if": "rests on `team`",
    "specialised": "rests on `Sizes<Space>::team`",
    "generic size": "rests on `size`",
    "generic rank": "rank is not known",
    "tile in macro": "several of its policy's arguments",
}
WITHHELD = {
    "alias in use": "`first_policy` is also used at",
    "shared": "has other uses",
    "shared too": "has other uses",
    "parameter": "is made elsewhere",
    "macro": "`OVER` does not spell",
    "small": "`Teams` is also used at",
    "large": "`Teams` is also used at",
    "launch in macro": "made by a macro",
    "count or policy": "a policy in place of its count",
    "member": "all that `run` launches",
    "pack": "may have a bound",
    "wrapped": "all that `each` launches",
}


def test_each_policy_is_bounded_or_says_why_not(tmp_path):
    program = kokkos_program(tmp_path, SOURCE, "cuda")
    kernels, original = by_label(program), program.project.read(program.unit.path)
    assert kernels.keys() == {*PROVEN, *ASSUMED, *WITHHELD}
    bounds = {label: bounds_of(kernel) for label, kernel in kernels.items()}
    fixes = {label: b.fix(512, 1, 1.0) for label, b in bounds.items() if isinstance(b, Bounds)}
    assert fixes.keys() == {*PROVEN, *ASSUMED}
    for label, (least, written) in PROVEN.items():
        assert (bounds[label].least, fixes[label].assumption) == (least, None), label
        assert written in apply_edits(original, fixes[label].edits).decode()
    for label, why in ASSUMED.items():
        assert why in fixes[label].assumption
    for label, why in WITHHELD.items():
        assert why in bounds[label].reason

    explained = {
        "alias": "  using own_policy",
        "count": '  Kokkos::parallel_for("count"',
        "any team": "  Kokkos::TeamPolicy<Kokkos::LaunchBounds",
        "large team": "  if (n > 100)",
    }
    for label, line in explained.items():
        assert f"thread may have.\n{line}" in apply_edits(original, fixes[label].edits).decode()
    assert len(fixes["bounded"].edits) == 1
    assert not bounds["large team"].allows(256, 1) and not bounds["count"].allows(256, 5)
    assert bounds["count"].allows(1024, 1) and not bounds["bounded"].allows(1024, 1)
    assert "last bits" in fixes["reduce"].caveat and "last bits" not in fixes["count"].caveat
    assert "shared memory of 2 blocks" in bounds["any team"].fix(256, 2, 1.0).assumption
    named = [kernels[label] for label in ("tagged", "tiled", "any team")]
    assert [(tag_of(kernel), *policy_names(kernel)) for kernel in named] == [
        ("Second", "RangePolicy"), (None, "MDRangePolicy"), (None, "TeamPolicy"),
    ]  # fmt: skip

    patched = tmp_path / "patched.cpp"
    patched.write_bytes(apply_edits(original, [e for f in fixes.values() for e in f.edits]))
    assert run_on_host(patched) == run_on_host(program.unit.path) != ""
