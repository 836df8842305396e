// Launches and the runtime API, under CUDA's names. hip_runtime.h adds HIP's.

enum cudaError_t { cudaSuccess = 0, cudaErrorMemoryAllocation = 2 };
enum cudaMemcpyKind {
  cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};
using cudaStream_t = struct EmulatorStream *;

namespace emulator {

template <class Body> void run_grid(dim3 grid, dim3 block, Body body) {
  run_grid(grid, block, [](void *closure) { (*static_cast<Body *>(closure))(); }, &body);
}

// k<<<g, b>>>(args) becomes launch([&](auto &...a) { k(a...); }, g, b)(args).
template <class Kernel>
auto launch(Kernel kernel, dim3 grid, dim3 block, size_t = 0, cudaStream_t = nullptr) {
  return [=](auto... args) { run_grid(grid, block, [&] { kernel(args...); }); };
}

template <class... P, size_t... I>
void call_with(void (*kernel)(P...), void **args, std::index_sequence<I...>) {
  kernel(*static_cast<P *>(args[I])...);
}

}  // namespace emulator

// cpu.py removes the usual cast to void *, which would lose the parameter types.
template <class... P>
cudaError_t cudaLaunchKernel(void (*kernel)(P...), dim3 grid, dim3 block, void **args, size_t = 0,
                             cudaStream_t = nullptr) {
  auto body = [&] { emulator::call_with(kernel, args, std::index_sequence_for<P...>()); };
  emulator::run_grid(grid, block, body);
  return cudaSuccess;
}
#define cudaLaunchCooperativeKernel cudaLaunchKernel

// Fresh memory holds a fixed non-zero pattern, so that a lost store shows.
template <class T> cudaError_t cudaMalloc(T **p, size_t bytes) {
  void *memory = malloc(bytes ? bytes : 1);
  if (!memory) return cudaErrorMemoryAllocation;
  *p = static_cast<T *>(memset(memory, 0xCD, bytes));
  return cudaSuccess;
}
#define cudaMallocManaged cudaMalloc
inline cudaError_t cudaFree(void *p) { free(p); return cudaSuccess; }
inline cudaError_t cudaMemset(void *p, int value, size_t bytes) {
  memset(p, value, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) {
  memmove(to, from, bytes);
  return cudaSuccess;
}
template <class T>
cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy(reinterpret_cast<char *>(&symbol) + offset, from, bytes, kind);
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char *cudaGetErrorString(cudaError_t e) { return e ? "out of memory" : "no error"; }
