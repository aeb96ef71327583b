// Writes a word with the GPU's warp schedulers. Time runs to the right: a scheduler issues FP32 instructions for a
// lit pixel and sleeps for a dark one. The kernels store no trace; the picture comes from ncu's samples alone.
//
//   nvcc -O2 -lineinfo -arch=native banner.cu -o banner
//   ncu --section PmSampling --section LaunchStats --clock-control none -o banner ./banner
//   warpsight sm banner.ncu-rep --launch 0
//   warpsight sm banner.ncu-rep --launch 1 --by scheduler --sms 0-2
#include <cstdio>
#include <cuda_runtime.h>

constexpr int ROWS = 11, COLUMNS = 72, SCHEDULERS = 4;

__constant__ char PICTURE[ROWS][COLUMNS + 1] = {
    "                                                                        ",
    "                                                                        ",
    "   ##   ##   ###   ######  ######   ###### ##  ###### ##   ## ######    ",
    "   ##   ##  ## ##  ##   ## ##   ## ##      ## ##      ##   ##   ##      ",
    "   ##   ## ##   ## ##   ## ##   ## ##      ## ##      ##   ##   ##      ",
    "   ## # ## ##   ## ######  ######   #####  ## ##  ### #######   ##      ",
    "   ####### ####### ## ##   ##           ## ## ##   ## ##   ##   ##      ",
    "   ### ### ##   ## ##  ##  ##           ## ## ##   ## ##   ##   ##      ",
    "   ##   ## ##   ## ##   ## ##      ######  ##  ###### ##   ##   ##      ",
    "                                                                        ",
    "                                                                        ",
};

__device__ unsigned long long now() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

__device__ unsigned sm_id() {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ unsigned scheduler_id() {
  unsigned slot;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
  return slot % SCHEDULERS;
}

__device__ void draw(int row, unsigned pixel_ns, float* out) {
  const unsigned long long start = now();
  float a = 1, b = 2, c = 3, d = 4;
#pragma unroll 1
  for (int column = 0; column < COLUMNS; column++) {
    const unsigned long long end = start + (column + 1) * pixel_ns;
    if (PICTURE[row][column] == '#') {
      while (now() < end)
#pragma unroll
        for (int i = 0; i < 16; i++) a = a * a + 1, b = b * b + 1, c = c * c + 1, d = d * d + 1;
    } else {
      while (now() < end) __nanosleep(200);
    }
  }
  *out = a + b + c + d;
}

// The picture is as tall as the GPU: each row of pixels is a band of SMs.
__global__ void whole_gpu(float* out) { draw(sm_id() * ROWS / gridDim.x, 6000, out); }

// Each row of pixels is one scheduler, so the picture fits on three SMs.
__global__ void three_sms(float* out) {
  const unsigned row = sm_id() * SCHEDULERS + scheduler_id();
  if (row < ROWS) draw(row, 24000, out);
}

int main() {
  int sms, shared;
  float* out;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  cudaMalloc(&out, sizeof(float));
  for (auto kernel : {whole_gpu, three_sms}) {
    // A block that takes all the shared memory has its SM to itself. Its eight warps make two for each scheduler.
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
    kernel<<<sms, 256, shared>>>(out);
  }
  const cudaError_t status = cudaDeviceSynchronize();
  puts(cudaGetErrorString(status));
  return status != cudaSuccess;
}
