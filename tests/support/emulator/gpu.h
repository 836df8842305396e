// A CPU stand-in for CUDA and HIP, included before every program that cpu.py runs.
// It defines no compiler macro (__CUDA_ARCH__, __HIPCC__), so code guarded by one is left out.
#ifndef EMULATOR_GPU_H
#define EMULATOR_GPU_H

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utility>

#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __noinline__
#define __forceinline__
#define __shared__ static
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __grid_constant__
#define __align__(n) __attribute__((aligned(n)))

#include "device.h"
#include "host.h"

#endif
