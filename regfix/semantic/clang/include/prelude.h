// Stands in for the headers of CUDA and HIP where none are installed. What it lacks is unknown.
#define __CUDACC__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

#include <__clang_cuda_builtin_vars.h>
#pragma clang force_cuda_host_device begin
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REGFIX_VECTORS(name, T)                                                       \
  struct name##1 { T x; };                                                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                  \
  struct name##3 { T x, y, z; };                                                      \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };       \
  name##1 make_##name##1(T);                                                          \
  name##2 make_##name##2(T, T);                                                       \
  name##3 make_##name##3(T, T, T);                                                    \
  name##4 make_##name##4(T, T, T, T);
REGFIX_VECTORS(char, signed char)
REGFIX_VECTORS(uchar, unsigned char)
REGFIX_VECTORS(short, short)
REGFIX_VECTORS(ushort, unsigned short)
REGFIX_VECTORS(int, int)
REGFIX_VECTORS(uint, unsigned)
REGFIX_VECTORS(long, long)
REGFIX_VECTORS(ulong, unsigned long)
REGFIX_VECTORS(longlong, long long)
REGFIX_VECTORS(ulonglong, unsigned long long)
REGFIX_VECTORS(float, float)
REGFIX_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct __half { unsigned short bits; __half() = default; __half(float); operator float() const; };
struct __half2 { __half x, y; };
typedef __half half;
typedef __half2 half2;

#define REGFIX_ORDERED(T) T min(T, T); T max(T, T);
REGFIX_ORDERED(int)
REGFIX_ORDERED(unsigned)
REGFIX_ORDERED(long)
REGFIX_ORDERED(unsigned long)
REGFIX_ORDERED(long long)
REGFIX_ORDERED(unsigned long long)
REGFIX_ORDERED(float)
REGFIX_ORDERED(double)

float rsqrtf(float), __saturatef(float), __fdividef(float, float), __fmul_rn(float, float);
double rsqrt(double), __dmul_rn(double, double);
float rsqrt(float);
int __mul24(int, int), __popc(unsigned), __clz(int), __ffs(int);
void __threadfence(), __threadfence_block(), __syncwarp(unsigned = ~0u);
template <class T> T __ldg(const T *);

#define REGFIX_ATOMIC(name) template <class T, class... Rest> T atomic##name(T *, Rest...);
REGFIX_ATOMIC(Add) REGFIX_ATOMIC(Sub) REGFIX_ATOMIC(Min) REGFIX_ATOMIC(Max) REGFIX_ATOMIC(Exch)
REGFIX_ATOMIC(CAS) REGFIX_ATOMIC(And) REGFIX_ATOMIC(Or) REGFIX_ATOMIC(Xor) REGFIX_ATOMIC(Inc)

#define REGFIX_SHUFFLE(name)                                                          \
  template <class T> auto name(T value, int, int = 32) -> decltype(+value);           \
  template <class T> auto name##_sync(unsigned long, T value, int, int = 32) -> decltype(+value);
REGFIX_SHUFFLE(__shfl) REGFIX_SHUFFLE(__shfl_up) REGFIX_SHUFFLE(__shfl_down) REGFIX_SHUFFLE(__shfl_xor)

#pragma clang force_cuda_host_device end

unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void * = 0);
#include <cuda_runtime.h>
