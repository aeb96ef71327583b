// Kernels for the source tests. build.sh compiles them; the tests find lines by their `// marks`.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

__device__ __forceinline__ void tally(int* bins, int key) {
  atomicAdd(&bins[key & 63], 1);  // own_atomic
}

extern "C" __global__ void inlined(const int* keys, int* bins) {
  int key = keys[threadIdx.x];  // key_load
  key += __shfl_xor_sync(~0u, key, 1);  // shuffle
  tally(bins, key);  // tally_call
}

extern "C" __global__ void chase(const float* a, const float* b, float* out, int n) {
  float next = a[threadIdx.x], sum = 0;  // first_load
#pragma unroll 1
  for (int i = 1; i < n; i++) {
    sum = sum * next + 3.f;  // carried_use
    next = b[i * 128 + threadIdx.x];  // loop_load
  }
  out[threadIdx.x] = sum + next;  // store
}

extern "C" __global__ void staged(const float4* a, const float4* b, float* out) {
  __shared__ float4 first[128], second[128];
  __pipeline_memcpy_async(&first[threadIdx.x], &a[threadIdx.x], 16);  // first_copy
  __pipeline_commit();
  __pipeline_memcpy_async(&second[threadIdx.x], &b[threadIdx.x], 16);  // second_copy
  __pipeline_commit();
  __pipeline_wait_prior(1);
  __syncthreads();  // barrier
  float x = first[127 - threadIdx.x].x;  // shared_load
  out[threadIdx.x] = x * x;
  __pipeline_wait_prior(0);
  __syncthreads();
  out[128 + threadIdx.x] = second[127 - threadIdx.x].y;
}

__device__ __noinline__ float fetch(const float* table, int i) {
  return 2.f * table[i];  // callee_load
}

extern "C" __global__ void calls(const float* table, float* out) {
  out[threadIdx.x] = fetch(table, threadIdx.x) + 1.f;  // call
}

extern "C" __global__ void matrix(const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> x;
  fragment<matrix_b, 16, 16, 16, half, col_major> y;
  fragment<accumulator, 16, 16, 16, float> z;
  fill_fragment(z, 0.f);
  load_matrix_sync(x, a, 16);
  load_matrix_sync(y, b, 16);
  mma_sync(z, x, y, z);  // mma
  store_matrix_sync(c, z, 16, mem_row_major);
}

extern "C" __global__ void routines(double* x, long long* n) {
  x[threadIdx.x] = pow(x[threadIdx.x], x[64]);  // power
  n[threadIdx.x] /= n[64];  // first_division
  n[threadIdx.x + 32] /= n[65];  // second_division
}
