// What programs need of scheduler.cpp.
#ifndef EMULATOR_SCHEDULER_H
#define EMULATOR_SCHEDULER_H

struct uint3 { unsigned x, y, z; };
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x_ = 1, unsigned y_ = 1, unsigned z_ = 1) : x(x_), y(y_), z(z_) {}
};
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator {

extern unsigned char dynamic_shared[];

void run_grid(dim3 grid, dim3 block, void (*body)(void *), void *closure);
// Ends the program, as a GPU would refuse the launch, if the block has more threads than this.
void check_bounds(unsigned long max_threads, long = 0, long = 0);
void block_barrier();
void warp_barrier();
int lane();
// The bits that `source_lane` of this warp passed to the same call.
unsigned long exchange(unsigned long bits, int source_lane);
// Runs each program in a process of its own, and prints "\0STATUS\0" after its output.
int run_programs(int (*const *programs)(int, char **), int count, int argc, char **argv);

}  // namespace emulator

#endif
