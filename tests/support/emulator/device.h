// The functions and types that kernels use. Threads switch only at barriers and in spin-waits,
// so the atomics need no lock.

inline void __syncthreads() { emulator::block_barrier(); }
inline void __syncwarp(unsigned = ~0u) { emulator::warp_barrier(); }
inline void __threadfence() { __sync_synchronize(); }
inline void __threadfence_block() { __sync_synchronize(); }

template <class T> T __shfl(T value, int lane) {
  unsigned long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange(bits, lane);
  memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T> T __shfl_up(T v, int by) { return __shfl(v, emulator::lane() - by); }
template <class T> T __shfl_down(T v, int by) { return __shfl(v, emulator::lane() + by); }
template <class T> T __shfl_xor(T v, int by) { return __shfl(v, emulator::lane() ^ by); }
template <class T> T __shfl_sync(unsigned, T v, int lane) { return __shfl(v, lane); }
template <class T> T __shfl_up_sync(unsigned, T v, int by) { return __shfl_up(v, by); }
template <class T> T __shfl_down_sync(unsigned, T v, int by) { return __shfl_down(v, by); }
template <class T> T __shfl_xor_sync(unsigned, T v, int by) { return __shfl_xor(v, by); }

// Of a wave of 64. Its lanes come to a call in order, so the first leaves its value for the rest.
struct FirstLane {
  unsigned long lane = ~0ul;
  int value;
  int operator()(int own) {
    const unsigned long block = blockIdx.x * 2048ul + blockDim.x;
    const unsigned long now = block * 1024 + threadIdx.x + blockDim.x * threadIdx.y;
    if (now / 64 != lane / 64 || now <= lane) value = own;
    lane = now;
    return value;
  }
};
#define __builtin_amdgcn_readfirstlane(x) [](int own) { static FirstLane f; return f(own); }(x)

template <class T> T __ldg(const T *p) { return *p; }
template <class A, class B> auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __mul24(int a, int b) { return a * b; }
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
inline double rsqrt(double x) { return 1.0 / sqrt(x); }
inline float __fdividef(float a, float b) { return a / b; }
// The C library declares these names, and does not export them.
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf
#define __expf expf
#define __logf logf
#define __powf powf
inline void sincos(float x, float *sine, float *cosine) { sincosf(x, sine, cosine); }
inline double sinpi(double x) { return sin(M_PI * x); }
inline double cospi(double x) { return cos(M_PI * x); }
inline float sinpif(float x) { return sinpi(x); }
inline float cospif(float x) { return cospi(x); }
inline void sincospi(double x, double *s, double *c) { *s = sinpi(x), *c = cospi(x); }
inline void sincospif(float x, float *s, float *c) { *s = sinpif(x), *c = cospif(x); }

// Results that are rounded before use, and so never fused with another operation.
inline double __dmul_rn(double a, double b) { volatile double product = a * b; return product; }
inline float __fmul_rn(float a, float b) { volatile float product = a * b; return product; }
inline double __dadd_rn(double a, double b) { volatile double sum = a + b; return sum; }
inline float __fadd_rn(float a, float b) { volatile float sum = a + b; return sum; }

#define EMULATOR_ATOMIC(name, result)                   \
  template <class T, class V> T name(T *address, V v) { \
    T old = *address, value = v;                        \
    *address = result;                                  \
    return old;                                         \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, min(old, value))
EMULATOR_ATOMIC(atomicMax, max(old, value))
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T, class U, class V> T atomicCAS(T *address, U expected, V value) {
  return __sync_val_compare_and_swap(address, expected, value);
}

#define EMULATOR_VECTOR_3(name, T) struct name##3 { T x, y, z; };
#define EMULATOR_VECTORS(name, T)                               \
  struct name##2 { T x, y; };                                   \
  struct name##4 { T x, y, z, w; };                             \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTOR_3(float, float) EMULATOR_VECTORS(float, float)
EMULATOR_VECTOR_3(double, double) EMULATOR_VECTORS(double, double)
EMULATOR_VECTOR_3(int, int) EMULATOR_VECTORS(int, int)
EMULATOR_VECTOR_3(uchar, unsigned char) EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(uint, unsigned)
