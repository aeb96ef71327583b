// Three ways to transpose a matrix. `warpsight demo` analyses a recording of this program.
//   nvcc -O3 -lineinfo -arch=native -o transpose transpose.cu
#include <cstdio>
#include <cuda_runtime.h>

constexpr int TILE = 32, ROWS = 8;

__global__ void transpose_naive(const float* in, float* out, int n) {
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  for (int r = 0; r < TILE; r += ROWS)
    out[x * n + y + r] = in[(y + r) * n + x];
}

template <int PAD>
__device__ void through_tile(const float* in, float* out, int n) {
  __shared__ float tile[TILE][TILE + PAD];
  int tx = threadIdx.x, ty = threadIdx.y;
  const float* from = in + (blockIdx.y * n + blockIdx.x) * TILE;
  float* to = out + (blockIdx.x * n + blockIdx.y) * TILE;
  for (int r = 0; r < TILE; r += ROWS)
    tile[ty + r][tx] = from[(ty + r) * n + tx];
  __syncthreads();
  for (int r = 0; r < TILE; r += ROWS)
    to[(ty + r) * n + tx] = tile[tx][ty + r];
}

__global__ void transpose_tiled(const float* in, float* out, int n) { through_tile<0>(in, out, n); }
__global__ void transpose_padded(const float* in, float* out, int n) { through_tile<1>(in, out, n); }

int main() {
  const int n = 8192;
  float *in, *out;
  cudaMalloc(&in, sizeof(float) * n * n);
  cudaMalloc(&out, sizeof(float) * n * n);
  cudaMemset(in, 0x3c, sizeof(float) * n * n);
  dim3 grid(n / TILE, n / TILE), block(TILE, ROWS);
  transpose_naive<<<grid, block>>>(in, out, n);
  transpose_tiled<<<grid, block>>>(in, out, n);
  transpose_padded<<<grid, block>>>(in, out, n);
  cudaError_t status = cudaDeviceSynchronize();
  if (status) fprintf(stderr, "%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
