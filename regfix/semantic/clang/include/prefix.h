// What a unit's compiler would have read before it, or what every such unit includes.
#if defined(REGFIX_PRELUDE)
#include "prelude.h"
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#elif !defined(__CUDA__) && __has_include(<sycl/sycl.hpp>)
#include <sycl/sycl.hpp>
#endif

#if defined(__CUDA__) && !defined(__HIP__)
// nvcc has these on the host too. As templates they give way to a program's own.
#define REGFIX_ON_HOST(name)                                                           \
  template <class A, class B, bool = true, bool = true>                                \
  __attribute__((host)) auto name(A a, B b)->decltype(+(true ? A() : B()) * 1.0, A() + B());
REGFIX_ON_HOST(min)
REGFIX_ON_HOST(max)
#undef REGFIX_ON_HOST
// Clang's headers have these for some types only.
template <class T> __attribute__((device)) T __ldca(const T *);
template <class T> __attribute__((device)) T __ldlu(const T *);
template <class T, class V> __attribute__((device)) void __stcg(T *, V);
template <class T, class V> __attribute__((device)) void __stcs(T *, V);
template <class T, class V> __attribute__((device)) void __stwb(T *, V);
// Clang ignores it in CUDA, which would leave the variable on the host.
#undef __managed__
#define __managed__ __attribute__((device))
#ifndef __maxnreg__
#define __maxnreg__(registers)
#endif
#endif
