#include "harness.cuh"

__device__ float warp_sum(float v) {
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

__global__ void rmsnorm(const float* in, float* out) {
  int row = blockIdx.x * 4 + threadIdx.y;
  in += row * WIDTH, out += row * WIDTH;
  float squares = 0;
  for (int k = threadIdx.x; k < WIDTH; k += 32)
    squares += in[k] * in[k];
  squares = warp_sum(squares);
  for (int k = threadIdx.x; k < WIDTH; k += 32)
    out[k] = in[k] / sqrt(squares / WIDTH + 1e-6);
}

int main() {
  return run([](float* in, float* out) { rmsnorm<<<ROWS / 4, dim3(32, 4)>>>(in, out); });
}
