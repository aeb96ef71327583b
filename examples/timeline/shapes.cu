// Kernels whose use of the SMs is known in advance, to compare with what `warpsight sm` reads from their samples.
//
//   nvcc -O2 -lineinfo -arch=native shapes.cu -o shapes
//   ncu --section PmSampling --section LaunchStats --section SourceCounters --import-source yes \
//       --clock-control none -o shapes ./shapes
//   warpsight sm shapes.ncu-rep --kernel straggler
#include <cstdio>
#include <cuda_runtime.h>

constexpr int STEPS = 8000, TABLE = 1 << 22;

__device__ unsigned sm_id() {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ unsigned warp_slot() {
  unsigned slot;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
  return slot;
}

__device__ void work(int steps, float* out) {
  float x = threadIdx.x;
#pragma unroll 4
  for (int i = 0; i < steps; i++) x = x * x + 0.25f;
  *out = x;
}

// SMs 5, 17 and 18 have four times the work of the others.
__global__ void straggler(float* out) {
  const unsigned sm = sm_id();
  work(sm == 5 || sm == 17 || sm == 18 ? 4 * STEPS : STEPS, out);
}

__global__ void small_grid(float* out) { work(2 * STEPS, out); }

__global__ void partial_wave(float* out) { work(STEPS, out); }

// On every SM, scheduler 2 has four times the work of the other three.
__global__ void uneven_schedulers(float* out) { work(warp_slot() % 4 == 2 ? 2 * STEPS : STEPS / 2, out); }

// Even work in two phases: dependent loads, then arithmetic.
__global__ void two_phases(const int* table, float* out) {
  unsigned at = blockIdx.x * 4099 + threadIdx.x / 32 * 257;
#pragma unroll 1
  for (int i = 0; i < 60; i++) at = (at * 5 + 12345 + table[at]) % TABLE;
  float x = at;
#pragma unroll 4
  for (int i = 0; i < STEPS; i++) x = x * x + 0.25f;
  *out = x;
}

// The warp in slot N ends after N + 1 units of work, which ties the sampled slot to %warpid.
__global__ void staircase(float* out) {
  const long long start = clock64();
  while (clock64() - start < (warp_slot() + 1) * 20000ll) __nanosleep(100);
}

int main() {
  int sms, shared, *table;
  float* out;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  cudaMalloc(&out, sizeof(float));
  cudaMalloc(&table, TABLE * sizeof(int));
  cudaMemset(table, 0, TABLE * sizeof(int));
  // A block that takes all the shared memory has its SM to itself.
  const auto launch = [&](auto kernel, int blocks, int threads, auto... arguments) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
    kernel<<<blocks, threads, shared>>>(arguments...);
  };
  launch(straggler, sms, 128, out);
  launch(small_grid, sms / 4, 128, out);
  launch(partial_wave, 2 * sms + sms / 6, 128, out);
  launch(uneven_schedulers, sms, 128, out);
  launch(two_phases, sms, 128, table, out);
  launch(staircase, 2, 512, out);
  const cudaError_t status = cudaDeviceSynchronize();
  puts(cudaGetErrorString(status));
  return status != cudaSuccess;
}
