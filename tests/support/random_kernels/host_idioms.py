"""Ways in which host code arrives at a block size or a buffer.

Each starts from `$one` and may end at `$two`. Which of them is the larger block, or the shared
buffer, is left to chance, and the run shows what the launch really got.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class HostIdiom:
    statements: str
    # At file scope.
    declarations: str = ""


# `LAUNCH(threads);` launches the kernel. A wrapper takes `$parameters` and is given `$arguments`.
BLOCK_SIZES = [
    HostIdiom("start@($arguments);", "static void start@($parameters) { LAUNCH($one); }"),
    HostIdiom(
        "start@($arguments);\nstart@($arguments, $two);",
        "static void start@($parameters, int threads = $one) { LAUNCH(threads); }",
    ),
    HostIdiom("int threads = $one;\nint &same = threads;\nsame = $two;\nLAUNCH(threads);"),
    HostIdiom("int threads = $one, *where = &threads;\n*where = $two;\nLAUNCH(threads);"),
    HostIdiom("int threads = $one, spare = $two;\nstd::swap(threads, spare);\nLAUNCH(threads);"),
    HostIdiom("int threads = $one;\nstd::exchange(threads, $two);\nLAUNCH(threads);"),
    HostIdiom("const int threads = std::max($one, $two);\nLAUNCH(threads);"),
    HostIdiom("const int threads = std::min($one, $two);\nLAUNCH(threads);"),
    HostIdiom("const double load = 0.5;\nLAUNCH(int($one / 2 / load));"),
    HostIdiom("int threads = $one;\nif (p.scale > 0) threads = $two;\nLAUNCH(threads);"),
    HostIdiom("for (int threads : {$one, $two}) { LAUNCH(threads); }"),
    HostIdiom(
        "int threads = $one, blocks;\nstd::tie(threads, blocks) = std::make_pair($two, 2);\n"
        "LAUNCH(threads);"
    ),
    HostIdiom("std::array<int, 2> sizes{{$one, $one}};\nsizes.back() = $two;\nLAUNCH(sizes[1]);"),
    HostIdiom(
        "int threads = $one;\nauto retune = [&] { threads = $two; };\nretune();\nLAUNCH(threads);"
    ),
    HostIdiom(
        "int threads = $one;\nauto go = [=] { LAUNCH(threads); };\nthreads = $two;\ngo();",
    ),
    HostIdiom(
        "int threads = $one;\nstd::invoke(retune@, threads);\nLAUNCH(threads);",
        "static void retune@(int &threads) { threads = $two; }",
    ),
    HostIdiom(
        "Shape@ shape{$one, 2};\nauto &[threads, blocks] = shape;\nthreads = $two;\n"
        "LAUNCH(shape.threads);",
        "struct Shape@ { int threads, blocks; };",
    ),
    HostIdiom(
        "Shape@ shape;\nShape@ copy = shape;\ncopy.threads = $two;\nLAUNCH(shape.threads);",
        "struct Shape@ { int threads = $one; };",
    ),
    HostIdiom(
        "Runner@ runner;\nrunner.threads() = $two;\nrunner.start($arguments);",
        """class Runner@ {
 public:
  Runner@() : threads_($one) {}
  auto threads() -> int & { return threads_; }
  void start($parameters) const { LAUNCH(threads_); }
 private:
  int threads_;
};""",
    ),
    *(
        HostIdiom(
            f"{solver} solver;\nsolver.start($arguments);",
            """struct Solver@ {
  virtual void tune(int &threads) const { threads = $one; }
  void start($parameters) const {
    int threads = $two;
    tune(threads);
    LAUNCH(threads);
  }
};
struct Untuned@ : Solver@ { void tune(int &threads) const override {} };""",
        )
        for solver in ("Solver@", "Untuned@")
    ),
    HostIdiom(
        "start@<float>($arguments);\nstart@<double>($arguments);",
        """template <class V> void tune@(dim3 &block) {}
template <> void tune@<double>(dim3 &block) { block.x = $two; }
template <class V> void start@($parameters) {
  dim3 block($one);
  tune@<V>(block);
  LAUNCH(block.x);
}""",
    ),
    HostIdiom(
        "LAUNCH(Tuning@<int *>::threads);",
        "template <class V> struct Tuning@ { static constexpr int threads = $one; };\n"
        "template <class V> struct Tuning@<V *> { static constexpr int threads = $two; };",
    ),
    HostIdiom(
        "int threads;\nplan@(threads, threads, $arguments);",
        "static void plan@(int &early, int &late, $parameters) {\n"
        "  early = $one;\n  late = $two;\n  LAUNCH(early);\n}",
    ),
    HostIdiom(
        "int threads = $one;\n{ Restore@ restore{threads}; }\nLAUNCH(threads);",
        "struct Restore@ { int &threads; ~Restore@() { threads = $two; } };",
    ),
    HostIdiom(
        "configure@();\nLAUNCH(threads@);",
        "static int threads@ = $one;\nstatic int retune@() { return threads@ = $two; }\n"
        "static void configure@(int threads = retune@()) {}",
    ),
]

# Each declares `view`, which is passed to the kernel.
BUFFERS = [
    HostIdiom("R *view = $one;"),
    HostIdiom("R *view = $one + 1;"),
    HostIdiom("R *view = &$one[2];"),
    HostIdiom("R *view = $one;\nview = $two;"),
    HostIdiom("R *view = p.scale > 0 ? $one : $two;"),
    HostIdiom("R *view = $one;\nR *&alias = view;\nalias = $two;"),
    HostIdiom("R *view = $one, *unused = $two;\nstd::swap(view, unused);"),
    HostIdiom("R *view = $one;\nstd::tie(view) = std::make_tuple($two);"),
    HostIdiom("R *view = $one;\n[&] { view = $two; }();"),
    HostIdiom("std::array<R *, 2> both{{$one, $two}};\nR *view = both[p.scale > 0];"),
    HostIdiom("auto [view, unused] = std::make_pair($one, $two);"),
    HostIdiom(
        "Owner@ owner{$one};\nowner.address = $two;\nR *view = owner.get();",
        "struct Owner@ { R *address; R *get() const { return address; } };",
    ),
    HostIdiom(
        "Owner@ owner{$one};\nowner.slot() = $two;\nR *view = owner.address;",
        "struct Owner@ { R *address; auto slot() -> R *& { return address; } };",
    ),
    HostIdiom(
        "Lent@ lent{$one};\nR *view = lent;",
        "struct Lent@ { R *address; operator R *() const { return address; } };",
    ),
    HostIdiom(
        "Array@ whole(CELLS);\ncudaMemcpy(whole.cells, $one, sizeof(R) * CELLS, cudaMemcpyDefault);"
        "\n$one = whole.cells;\nArray@ part(whole, ROW);\nR *view = part.cells;",
        """struct Array@ {
  R *cells;
  int length;
  explicit Array@(int count) : length(count) { cudaMalloc(&cells, count * sizeof(R)); }
  Array@(const Array@ &parent, int count) : Array@(parent) { length = count; }
};""",
    ),
    HostIdiom(
        "R *view;\nchoose@(view, view, $one, $two);",
        "static void choose@(R *&early, R *&late, R *from, R *to) { early = from; late = to; }",
    ),
    HostIdiom(
        "InPlace@ method;\nconst Method@ &chosen = method;\nR *view = chosen.scratch($one, $two);",
        "struct Method@ { virtual R *scratch(R *own, R *) const { return own; } };\n"
        "struct InPlace@ : Method@ { R *scratch(R *, R *lent) const override { return lent; } };",
    ),
    HostIdiom(
        "R *view = scratch@<true>($one, $two);",
        "template <bool InPlace> R *scratch@(R *own, R *) { return own; }\n"
        "template <> R *scratch@<true>(R *, R *lent) { return lent; }",
    ),
]
