// Runs one version of the kernel on 16,384 rows of 4,096 floats, and checks some rows against the host.
#pragma once
#include <cmath>
#include <cstdio>
#include <vector>
#include <cuda_runtime.h>

constexpr int ROWS = 16384, WIDTH = 4096;

template <typename Launch>
int run(Launch launch) {
  std::vector<float> x(size_t(ROWS) * WIDTH), y(x.size());
  for (size_t i = 0; i < x.size(); i++) x[i] = i * 2654435761u % 2001 / 1000.f - 1;
  float *in, *out;
  cudaMalloc(&in, x.size() * sizeof(float));
  cudaMalloc(&out, x.size() * sizeof(float));
  cudaMemcpy(in, x.data(), x.size() * sizeof(float), cudaMemcpyHostToDevice);
  launch(in, out);
  if (cudaError_t status = cudaMemcpy(y.data(), out, x.size() * sizeof(float), cudaMemcpyDeviceToHost))
    return fprintf(stderr, "%s\n", cudaGetErrorString(status)), 1;
  for (size_t row = 0; row < ROWS; row += 127) {
    double squares = 0;
    for (int k = 0; k < WIDTH; k++) squares += x[row * WIDTH + k] * x[row * WIDTH + k];
    for (int k = 0; k < WIDTH; k++)
      if (!(fabs(y[row * WIDTH + k] - x[row * WIDTH + k] / sqrt(squares / WIDTH + 1e-6)) < 1e-3))
        return fprintf(stderr, "wrong result in row %zu\n", row), 1;
  }
  return 0;
}
