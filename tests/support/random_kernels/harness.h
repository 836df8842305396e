// Inputs and checksums for the random kernels, and mathematics whose last bit is predictable, so
// that results can be compared exactly.

template <class T> static void fill_reals(T *values, unsigned seed) {
  for (int i = 0; i < CELLS; ++i) values[i] = ((seed = seed * 1664525 + 1013904223) >> 8) / 4e6 - 2;
}
void fill(float *values, int seed) { fill_reals(values, seed); }
void fill(double *values, int seed) { fill_reals(values, seed); }
void fill(int *values, int seed) {
  for (int i = 0; i < CELLS; ++i) values[i] = i * seed % 11;
}

// Prints a checksum of floats, doubles or, for size 0, ints. All NaNs count as one value.
void report(const void *values, int element_size) {
  uint64_t sum = 0;
  for (int i = 0; i < CELLS; ++i) {
    double value = element_size == 8   ? ((const double *)values)[i]
                   : element_size == 4 ? ((const float *)values)[i]
                                       : ((const int *)values)[i];
    uint64_t bits = 1;
    if (value == value) __builtin_memcpy(&bits, &value, sizeof bits);
    sum = (sum ^ bits ^ sum >> 29) * 0x9E3779B97F4A7C15;
  }
  printf("%016lx ", sum);
}

// At -O0 a wrong `restrict` changes no result, so each launch names the parameters that share
// their memory with a written one.
template <class T> void report_overlaps(const T *a, const T *b, const T *out, const T *aux) {
  if (threadIdx.x || threadIdx.y || blockIdx.x) return;
  const T *given[] = {a, b, out, aux};
  const char *names[] = {"a", "b", "out", "aux"};
  for (int written = 2; written < 4; ++written)
    for (int other = 0; other < written; ++other)
      if (labs((intptr_t)given[written] - (intptr_t)given[other]) < ROW * sizeof(T))
        printf("<%s> <%s> ", names[written], names[other]);
}

// Whether an `asm` operand of this type may have this constraint. AMD's `v` takes any number.
template <class T> constexpr bool fits_constraint(char letter) {
  const bool is_real = T(0.5) != 0, is_wide = sizeof(T) == 8;
  return letter == 'v' || letter == (is_real ? (is_wide ? 'd' : 'f') : (is_wide ? 'l' : 'r'));
}

// Whole powers are correctly rounded, as a single product is.
static __float128 wide_power(double base, double exponent) {
  if (exponent != (int)exponent) return powl(base, exponent);
  __float128 product = 1;
  for (int i = 0; i < fabs(exponent); ++i) product *= base;
  return exponent < 0 ? 1 / product : product;
}
extern "C" double pow(double x, double y) noexcept { return wide_power(x, y); }
extern "C" float powf(float x, float y) noexcept { return wide_power(x, y); }
extern "C" void sincos(double x, double *s, double *c) noexcept { *s = sin(x), *c = cos(x); }
extern "C" void sincosf(float x, float *s, float *c) noexcept { *s = sinf(x), *c = cosf(x); }

#ifdef hipMalloc
// HIP has this overload; CUDA and the C++ library compute it in double.
float pow(float x, int y) { return powf(x, y); }
namespace std { using ::pow; }
#endif
