#include "harness.cuh"

__device__ float warp_sum(float v) {
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

__global__ void rmsnorm(const float4* in, float4* out) {
  int row = blockIdx.x;
  in += row * (WIDTH / 4), out += row * (WIDTH / 4);
  float4 kept[WIDTH / 1024];
  float squares = 0;
  for (int k = 0; k < WIDTH / 1024; k++) {
    float4 v = kept[k] = in[k * 256 + threadIdx.x];
    squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  __shared__ float part[8];
  squares = warp_sum(squares);
  if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = squares;
  __syncthreads();
  squares = warp_sum(threadIdx.x % 32 < 8 ? part[threadIdx.x % 32] : 0);
  float scale = rsqrtf(squares / WIDTH + 1e-6f);
  for (int k = 0; k < WIDTH / 1024; k++) {
    float4 v = kept[k];
    out[k * 256 + threadIdx.x] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
  }
}

int main() {
  return run([](float* in, float* out) { rmsnorm<<<ROWS, 256>>>((float4*)in, (float4*)out); });
}
