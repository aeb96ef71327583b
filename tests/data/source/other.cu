// A second object file, so that the linked cubin has two line tables.
extern "C" __global__ void other(float* x) {
  x[threadIdx.x] += 1.f;  // add
}
