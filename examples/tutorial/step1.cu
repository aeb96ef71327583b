#include "harness.cuh"

__global__ void rmsnorm(const float* in, float* out) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float squares = 0;
  for (int k = 0; k < WIDTH; k++)
    squares += in[row * WIDTH + k] * in[row * WIDTH + k];
  for (int k = 0; k < WIDTH; k++)
    out[row * WIDTH + k] = in[row * WIDTH + k] / sqrt(squares / WIDTH + 1e-6);
}

int main() {
  return run([](float* in, float* out) { rmsnorm<<<ROWS / 128, 128>>>(in, out); });
}
