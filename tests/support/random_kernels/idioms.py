"""Ways in which ordinary C++ changes a value with no plain assignment to it in sight.

R is the real type and @ the kernel's suffix. `$place` and `$other` can be assigned to, `$value` is
a real, and `$it` is a fresh name. In C++17, device code may use only the `constexpr` part of `std`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Idiom:
    write: str
    # Comes first, and may stand far from the write.
    setup: str = ""
    # At file scope.
    declarations: str = ""
    # Has another value after the write.
    changed: str = "$place"


_FIELD = """
template <class V> struct Field@ {
  V *cells;
  __device__ V &plain(int k) const { return cells[k]; }
  __device__ auto at(int k) const -> V & { return cells[k]; }
  __device__ decltype(auto) deduced(int k) const { return (cells[k]); }
  __device__ auto operator()(int i, int j) const noexcept -> V & { return cells[i + j]; }
  __device__ V &operator[](int k) const { return cells[k]; }
  __device__ V &operator*() const { return *cells; }
};"""
_PROXY = """
struct Proxy@ {
  R *cell;
  __device__ void operator=(R to) const { *cell = to; }
  __device__ void operator+=(R by) const { *cell += by; }
  __device__ operator R() const { return *cell; }
};
struct Row@ {
  R *cells;
  __device__ Proxy@ operator[](int k) const { return {cells + k}; }
};"""
_TWINS = """
struct Twins@ { R &left, &right; };
struct Copies@ { R left, right; };
__device__ Twins@ twins@(R &left, R &right) { return {left, right}; }"""
_NAMESAKES = """
namespace own@ {
__device__ R min(R &kept, R by) { return kept -= by; }
__device__ R get(R level) { return level / 2; }
__device__ R pow(R &kept, int by) { return kept += by; }
__device__ R sin(R &kept) { return kept += 1; }
__device__ R cos(R level) { return level / 4; }
struct Meter {
  R *cell;
  __device__ R fabs(R by) const { return *cell += by; }
  __device__ int size() const { *cell += 1; return 1; }
};
}"""
_CALLERS = """
template <class Action> __device__ void twice@(Action action) { action(); action(); }
template <class Action, class V> __device__ void visit@(Action &&action, V &to) { action(to); }
__device__ void through@(void (*action)(R &), R &to) { action(to); }
__device__ void raise@(R &to) { to += 1; }
struct Adder@ {
  R *cell;
  __device__ void operator()() const { *cell += 0.5f; }
};"""
_TEMPLATES = """
template <int Mode> __device__ void settle@(R &cell) {}
template <> __device__ void settle@<1>(R &cell) { cell += 1; }
template <class V> struct Policy@ {
  using Handle = V;
  static __device__ void apply(const V &cell) {}
};
template <class V> struct Policy@<V *> {
  using Handle = V &;
  static __device__ void apply(V &cell) { cell -= 2; }
};
template <class... V> __device__ void bump_all@(V &...cells) { ((cells += 1), ...); }"""
_HOOKS = """
struct Hook@ {
  __device__ virtual void after(R &cell) const {}
  __device__ void finish(R &cell) const { after(cell); }
};
struct Nudge@ : Hook@ {
  __device__ void after(R &cell) const override { cell += 1; }
};"""
_LEDGER = """
__device__ R ledger@[128];
__device__ R draw@() {
  return ledger@[blockIdx.x * 64 + threadIdx.x + blockDim.x * threadIdx.y] += 1;
}
__device__ R jitter@(R level, R by = draw@()) { return level + by; }
struct Stamp@ { R when = draw@(); };"""
_PROTOTYPE = """
__device__ void march@(R &time, R by = 1);
__device__ int march@(const int *ticks) { return *ticks + 1; }
__device__ void march@(R &time, R by) { time += by; }"""
_GUARD = """
struct Guard@ {
  R &cell;
  __device__ ~Guard@() { cell += 1; }
};"""
_TICKET = """
struct Ticket@ {
  R *cell;
  __device__ operator R() const { return *cell += 1; }
};
struct Claim@ {
  R held;
  __device__ Claim@(R &cell) : held(cell) { cell = 1; }
};
__device__ R redeem@(Claim@ claim) { return claim.held; }"""
_OPERATORS = """
#define FORWARD@(op) __device__ void operator op(R by) const { *cell op by; }
#define DRAIN@(op) __device__ R operator op(Tank@ tank, R &from) { return from op##= tank.level; }
struct Handle@ {
  R *cell;
  FORWARD@(+=)
  FORWARD@(-=)
};
struct Tank@ { R level; };
DRAIN@(-)"""
_INHERITED = """
struct Exact@ { using value_type = double; using reference = R; };
template <class V> struct Traits@ { typedef V value_type; typedef V &reference; };
struct Slot@ : Traits@<R> {
  R *cell;
  __device__ reference open() const { return *cell; }
};
struct Area@ : Traits@<int> {
  __device__ R of(value_type side) const { return 1e-9 * pow(side, 2.0); }
};
struct Span@ : std::iterator_traits<int *> {
  __device__ R of(value_type side) const { return 1e-9 * pow(side, 2.0); }
};"""
_PARAMETER_NAMESAKE = """
template <class F@> __device__ R call@(F@ action) { return action(); }
__device__ void F@(R *cell) { *cell += 1; }"""
_SELF_REFERRING = """
struct State@ {
  R parts[2];
  R &mass = parts[0];
};"""
_TWO_REFERENCES = """
__device__ R shift@(R &from, R &to) {
  R before = from * 3;
  R sum = 0;
  for (int k = 1; k < 4; ++k) sum += R(0.5) / k;
  to += sum;
  return from - before;
}
__device__ R turn@(const R &angle, R &next) {
  R sine = sin(angle);
  next += 1;
  return sine + cos(angle);
}"""
# Versions of a kernel are compiled as one file, so each counts from its own start.
_COUNTER = """
constexpr int FIRST@ = __COUNTER__;
#define NOISE@(k) R((k) % 3 + __COUNTER__ - FIRST@)"""
_ENTRY = "ledger@[blockIdx.x * 64 + t]"

IDIOMS = [
    *(
        Idiom(f"{access} += $value;", "const Field@<R> $it{&$place};", _FIELD, read)
        for access in ("$it.plain(0)", "$it.at(0)", "$it.deduced(0)", "$it(0, 0)", "$it[0]", "*$it")
        for read in ("$place", access)
    ),
    Idiom("$it[0] = $value;", "Row@ $it{&$place};", _PROXY),
    Idiom("$it += $value;", "auto $it = Row@{&$place}[0];", _PROXY),
    Idiom("$place += 1;", "auto $it = Row@{&$place}[0];", _PROXY, "R($it)"),
    Idiom("${it}a += ${it}b + 1;", "auto [${it}a, ${it}b] = twins@($place, $other);", _TWINS),
    Idiom("$place += 1;", "auto [${it}a, ${it}b] = twins@($place, $other);", _TWINS, "${it}a"),
    Idiom("${it}a += ${it}b;", "auto [${it}a, ${it}b] = Copies@{$place, 2};", _TWINS, "${it}a"),
    Idiom(
        "${it}a += ${it}b;",
        "Copies@ $it{$place, 2};\nauto &[${it}a, ${it}b] = $it;",
        _TWINS,
        "$it.left",
    ),
    Idiom("total += own@::min($place, $value);", "", _NAMESAKES),
    Idiom("total += own@::pow($place, 2);", "", _NAMESAKES),
    Idiom("total += own@::sin($place);\ntotal += own@::cos($place);", "", _NAMESAKES),
    Idiom("total += $it.fabs($value);", "own@::Meter $it{&$place};", _NAMESAKES),
    Idiom("total += $it.size();", "own@::Meter $it{&$place};", _NAMESAKES),
    Idiom("std::get<0>($it) += own@::get(3);", "auto $it = std::tie($place, $other);", _NAMESAKES),
    Idiom("F@(&$place);", "", _PARAMETER_NAMESAKE),
    Idiom("total += call@([&] { return $place += 1; });", "", _PARAMETER_NAMESAKE),
    Idiom("$it.open() += $value;", "Slot@ $it;\n$it.cell = &$place;", _INHERITED),
    Idiom("$place += Area@{}.of(50000 + t) + Span@{}.of(60000 + t);", "", _INHERITED),
    Idiom("twice@($it);", "Adder@ $it{&$place};", _CALLERS),
    Idiom("twice@($it);", "auto $it = [cell = &$place] { *cell += 1; };", _CALLERS),
    Idiom("visit@([](auto &cell) { cell += 1; }, $place);", "", _CALLERS),
    Idiom("through@(raise@, $place);", "", _CALLERS),
    Idiom("settle@<0>($other);\nsettle@<1>($place);", "", _TEMPLATES),
    Idiom("Policy@<R>::apply($other);\nPolicy@<R *>::apply($place);", "", _TEMPLATES),
    Idiom("$it += $value;", "typename Policy@<R *>::Handle $it = $place;", _TEMPLATES),
    Idiom("bump_all@($other, $place);", "", _TEMPLATES),
    Idiom("$it.finish($place);", "Nudge@ $it;", _HOOKS),
    Idiom("$it.after($place);", "Nudge@ ${it}a;\nconst Hook@ &$it = ${it}a;", _HOOKS),
    Idiom("total += jitter@($value);", "", _LEDGER, _ENTRY),
    Idiom("total += jitter@(2);", "", _LEDGER, "jitter@(1)"),
    Idiom("Stamp@ $it;", "", _LEDGER, _ENTRY),
    Idiom("march@($place);", "", _PROTOTYPE),
    Idiom("{ Guard@ $it{$place}; }", "", _GUARD),
    Idiom("(void)Guard@{$place};", "", _GUARD),
    Idiom("total += R($it);", "Ticket@ $it{&$place};", _TICKET),
    Idiom("R ${it}a = $it;\ntotal += ${it}a;", "Ticket@ $it{&$place};", _TICKET),
    Idiom("total += redeem@($place);", "", _TICKET),
    Idiom("$it -= $value;", "const Handle@ $it{&$place};", _OPERATORS),
    Idiom("total += $it - $place;", "Tank@ $it{2};", _OPERATORS),
    Idiom("$it.mass += 1;", "State@ $it;\n$it.parts[0] = $value;", _SELF_REFERRING, "$it.parts[0]"),
    Idiom("total += shift@($place, $place);", "", _TWO_REFERENCES),
    Idiom("total += turn@($place, $place);", "", _TWO_REFERENCES),
    Idiom("total += shift@($other, $place);", "", _TWO_REFERENCES),
    Idiom("total += NOISE@(t + 1);", "", _COUNTER, "NOISE@(t)"),
    Idiom("${it}a += $value;", "auto [${it}a, ${it}b] = std::tie($place, $other);"),
    Idiom("$it.first += $value;", "std::pair<R &, int> $it($place, 1);"),
    Idiom("*std::get<1>($it) += $value;", "std::array<R *, 2> $it{{&$other, &$place}};"),
    # The newest libstdc++ checks an array's subscripts with a host function.
    Idiom("*$it.data() += 1;", "std::array<R, 2> $it{{$place, 1}};", changed="std::get<0>($it)"),
    Idiom("$place -= 1;", "const R &$it = std::min($place, $other);", changed="$it"),
    Idiom("$place += 1;", "const R &$it = std::max($place, $other);", changed="$it"),
    Idiom("$it += $value;", "R &&$it = std::move($place);"),
    Idiom("EACH(k, 2) $place += k + 1;"),
    Idiom("UNLESS(t == 1) {\n$place += $value;\n}"),
]
