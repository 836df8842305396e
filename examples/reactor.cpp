// A chain of eight reacting species in every cell of a heated bed, with Kokkos. The reactions are
// stiff, so each step is implicit: a cell solves its own 8 x 8 system.
//
//   Build it as any Kokkos program, then: ./reactor [cells] [steps]

#include <Kokkos_Core.hpp>

#include <cstdio>
#include <cstdlib>

constexpr int SPECIES = 8;
constexpr double TIME_STEP = 1e-3, AMBIENT = 300.0, EMISSION = 1e-8;

using Field = Kokkos::View<double *>;
using Mixture = Kokkos::View<double *[SPECIES]>;
using Rates = Kokkos::View<double *[SPECIES][SPECIES]>;

void fill(Field temperature, Mixture amount, Rates rate) {
  Kokkos::parallel_for("fill", temperature.extent(0), KOKKOS_LAMBDA(int cell) {
    temperature(cell) = 900.0 + cell % 200;
    for (int to = 0; to < SPECIES; to++) {
      amount(cell, to) = to == 0;
      for (int from = 0; from < SPECIES; from++)
        rate(cell, to, from) = to == from ? 0.0 : (40.0 + cell % 7) / (1 + to + 2 * from);
    }
    // What one species gains, another loses.
    for (int from = 0; from < SPECIES; from++) {
      double lost = 0.0;
      for (int to = 0; to < SPECIES; to++) lost += rate(cell, to, from);
      rate(cell, from, from) = -lost;
    }
  });
}

void react(Field temperature, Mixture amount, Rates rate) {
  const int cells = temperature.extent(0);
  Kokkos::parallel_for("react", cells, KOKKOS_LAMBDA(int cell) {
    const double step = TIME_STEP * temperature(cell) / AMBIENT;
    double a[SPECIES][SPECIES], b[SPECIES];
    for (int row = 0; row < SPECIES; row++) {
      b[row] = amount(cell, row);
      for (int k = 0; k < SPECIES; k++) a[row][k] = (row == k) - step * rate(cell, row, k);
    }
    // The matrix is diagonally dominant, so it needs no pivoting.
#pragma unroll
    for (int pivot = 0; pivot < SPECIES; pivot++) {
#pragma unroll
      for (int row = 0; row < SPECIES; row++) {
        if (row == pivot) continue;
        const double factor = a[row][pivot] / a[pivot][pivot];
#pragma unroll
        for (int k = pivot + 1; k < SPECIES; k++) a[row][k] -= factor * a[pivot][k];
        b[row] -= factor * b[pivot];
      }
    }
    for (int row = 0; row < SPECIES; row++) amount(cell, row) = b[row] / a[row][row];
  });
}

struct Bed {
  struct Radiate {};
  struct Yield {};

  Field temperature;
  Mixture amount;

  KOKKOS_FUNCTION void operator()(Radiate, int cell) const {
    const double flux = EMISSION * Kokkos::pow(temperature(cell), 4);
    temperature(cell) -= TIME_STEP * flux;
  }

  KOKKOS_FUNCTION void operator()(Yield, int cell, double &sum) const {
    sum += amount(cell, SPECIES - 1);
  }
};

int main(int argc, char **argv) {
  Kokkos::ScopeGuard guard(argc, argv);
  const int cells = argc > 1 ? atoi(argv[1]) : 1 << 20, steps = argc > 2 ? atoi(argv[2]) : 100;
  Bed bed{Field("temperature", cells), Mixture("amount", cells)};
  Rates rate("rate", cells);
  fill(bed.temperature, bed.amount, rate);
  Kokkos::fence();

  Kokkos::Timer timer;
  for (int step = 0; step < steps; step++) {
    react(bed.temperature, bed.amount, rate);
    Kokkos::parallel_for("radiate", Kokkos::RangePolicy<Bed::Radiate>(0, cells), bed);
  }
  double yield = 0.0;
  Kokkos::parallel_reduce("yield", Kokkos::RangePolicy<Bed::Yield>(0, cells), bed, yield);
  printf("yield %.10f\n", yield / cells);
  fprintf(stderr, "%.3f s\n", timer.seconds());
}
