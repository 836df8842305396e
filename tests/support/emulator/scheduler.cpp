// Runs the threads of a grid as fibers. Blocks run in turn, and between two barriers the threads
// run one at a time in index order, so that a race introduced by a bad rewrite gives the same
// wrong answer on every run. A thread that keeps the CPU for a whole tick is taken for a
// spin-wait, and gives way to the next.
#include "scheduler.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {

alignas(64) unsigned char dynamic_shared[64 << 10];

namespace {

constexpr int kMaxThreads = 1024, kLaunchFailure = 70, kTickMicroseconds = 100000;
constexpr size_t kStackBytes = 128 << 10;

enum State { kUnstarted, kReady, kAtWarpBarrier, kAtBlockBarrier, kFinished };

// Switching with the builtins costs no system call, as swapcontext would.
struct Fiber { void *jump[5]; Fiber *next_idle; };
struct Thread { State state; Fiber *fiber; unsigned long posted; };

Thread threads[kMaxThreads];
Fiber scheduler, *idle;
int current;
void (*grid_body)(void *);
void *grid_closure;
volatile sig_atomic_t in_kernel, ticks_since_switch;

int block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

__attribute__((noipa)) void jump_to(Fiber *to) { __builtin_longjmp(to->jump, 1); }

__attribute__((noipa)) void switch_fiber(Fiber *from, Fiber *to) {
  if (!__builtin_setjmp(from->jump)) jump_to(to);
}

void suspend(State state) {
  in_kernel = false;
  threads[current].state = state;
  switch_fiber(threads[current].fiber, &scheduler);
  in_kernel = true;
}

void fiber_main() {
  for (;;) {
    in_kernel = true;
    grid_body(grid_closure);
    in_kernel = false;
    Fiber *self = threads[current].fiber;
    threads[current].state = kFinished;
    self->next_idle = idle;
    idle = self;
    switch_fiber(self, &scheduler);
  }
}

__attribute__((noipa)) void start_fiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(kStackBytes), 0, kStackBytes};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

__attribute__((noipa)) void resume(int index) {
  Thread &thread = threads[current = index];
  threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
  ticks_since_switch = 0;
  if (thread.state == kUnstarted && !idle) {
    thread.fiber = new Fiber;
    if (!__builtin_setjmp(scheduler.jump)) start_fiber();
    return;
  }
  if (thread.state == kUnstarted) {
    thread.fiber = idle;
    idle = idle->next_idle;
  }
  switch_fiber(&scheduler, thread.fiber);
}

bool release(State from) {
  bool any = false;
  for (int i = 0; i < block_threads(); ++i)
    if (threads[i].state == from) threads[i].state = kReady, any = true;
  return any;
}

void run_block() {
  for (int i = 0; i < block_threads(); ++i) threads[i] = {kUnstarted};
  do {
    for (int i = 0; i < block_threads(); ++i)
      if (threads[i].state <= kReady) resume(i);
  } while (release(kReady) || release(kAtWarpBarrier) || release(kAtBlockBarrier));
}

void tick(int) {
  if (!in_kernel) return;
  ticks_since_switch = ticks_since_switch + 1;
  if (ticks_since_switch > 1) suspend(kReady);
}

void start_ticking() {
  static bool started;
  if (started) return;
  started = true;
  struct sigaction action = {};
  action.sa_handler = tick;
  action.sa_flags = SA_NODEFER | SA_RESTART;
  sigaction(SIGVTALRM, &action, nullptr);
  itimerval interval = {{0, kTickMicroseconds}, {0, kTickMicroseconds}};
  setitimer(ITIMER_VIRTUAL, &interval, nullptr);
}

}  // namespace

void check_bounds(unsigned long max_threads, long, long) {
  if ((unsigned long)block_threads() <= max_threads) return;
  fflush(stdout);
  fprintf(stderr, "launch failed: %d threads a block, at most %lu allowed\n", block_threads(),
          max_threads);
  _Exit(kLaunchFailure);
}

void run_grid(dim3 grid, dim3 block, void (*body)(void *), void *closure) {
  gridDim = grid, blockDim = block, grid_body = body, grid_closure = closure;
  check_bounds(kMaxThreads);
  start_ticking();
  for (unsigned z = 0; z < grid.z; ++z)
    for (unsigned y = 0; y < grid.y; ++y)
      for (unsigned x = 0; x < grid.x; ++x) {
        blockIdx = {x, y, z};
        run_block();
      }
}

void block_barrier() { suspend(kAtBlockBarrier); }
void warp_barrier() { suspend(kAtWarpBarrier); }
int lane() { return current % warpSize; }

unsigned long exchange(unsigned long bits, int source_lane) {
  threads[current].posted = bits;
  warp_barrier();
  int source = current - lane() + source_lane;
  if (source_lane >= 0 && source_lane < warpSize && source < block_threads())
    bits = threads[source].posted;
  warp_barrier();
  return bits;
}

int run_programs(int (*const *programs)(int, char **), int count, int argc, char **argv) {
  constexpr int kSecondsEach = 20;
  for (int i = 0; i < count; ++i) {
    if (fork() == 0) {
      alarm(kSecondsEach);
      exit(programs[i](argc, argv));
    }
    int status;
    wait(&status);
    printf("%c%d%c", 0, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), 0);
    fflush(stdout);
  }
  return 0;
}

}  // namespace emulator
