#include "harness.cuh"

__device__ float warp_sum(float v) {
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

__global__ void rmsnorm(const float4* in, float4* out) {
  int row = blockIdx.x * 4 + threadIdx.y;
  in += row * (WIDTH / 4), out += row * (WIDTH / 4);
  float squares = 0;
  for (int k = threadIdx.x; k < WIDTH / 4; k += 32) {
    float4 v = in[k];
    squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  squares = warp_sum(squares);
  float scale = rsqrtf(squares / WIDTH + 1e-6f);
  for (int k = threadIdx.x; k < WIDTH / 4; k += 32) {
    float4 v = in[k];
    out[k] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
  }
}

int main() {
  return run([](float* in, float* out) { rmsnorm<<<ROWS / 4, dim3(32, 4)>>>((float4*)in, (float4*)out); });
}
