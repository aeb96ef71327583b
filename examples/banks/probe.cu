// Launches one warp that runs one shared-memory instruction, for ncu to count its wavefronts.
// Each line of standard input is: op, 32 shared byte addresses (-1: the lane is off), 32 global byte offsets.
// With the argument "time", 32 warps repeat the instruction instead, and its cost in cycles is printed.
#include <cstdio>
#include <map>
#include <string>
#include <cuda_runtime.h>

struct Warp { int shared[32], global[32]; };
using Probe = void (*)(Warp, char*, long long*, int);
std::map<std::string, Probe> probes;

#define PROBE(name, ...)                                                                          \
  __global__ void name(const __grid_constant__ Warp warp, char* data, long long* out, int repeats) { \
    extern __shared__ __align__(1024) char memory[];                                              \
    int lane = threadIdx.x % 32, offset = warp.shared[lane];                                      \
    unsigned to = (unsigned)__cvta_generic_to_shared(memory) + offset, v = offset + lane, x = 0, y = 0; \
    unsigned long long wide = v, z = 0;                                                           \
    [[maybe_unused]] const char* from = data + warp.global[lane];                                 \
    long long start = clock64();                                                                  \
    if (offset >= 0)                                                                              \
      for (int i = 0; i < repeats; ++i) { __VA_ARGS__; }                                          \
    asm volatile("cp.async.wait_all;" ::: "memory");                                              \
    __syncthreads();                                                                              \
    out[threadIdx.x] = threadIdx.x ? x ^ y ^ z ^ wide : clock64() - start;                        \
  }                                                                                               \
  bool has_##name = probes[#name] = name;

#define COPY(cache, bytes) asm volatile("cp.async." #cache ".shared.global [%0],[%1]," #bytes ";" ::"r"(to), "l"(from))
#define WARM asm volatile("ld.global.ca.u32 %0,[%1];" : "=r"(x) : "l"(from)); from += x
PROBE(cp_async32, COPY(ca, 4))
PROBE(cp_async64, COPY(ca, 8))
PROBE(cp_async128, COPY(ca, 16))
PROBE(cp_async128_cg, COPY(cg, 16))
PROBE(cp_async32_hit, WARM; COPY(ca, 4))
PROBE(cp_async64_hit, WARM; COPY(ca, 8))
PROBE(cp_async128_hit, WARM; COPY(ca, 16))
PROBE(atom_add32, asm volatile("atom.shared.add.u32 %0,[%1],%2;" : "=r"(x) : "r"(to), "r"(v)))
PROBE(atom_max32, asm volatile("red.shared.max.u32 [%0],%1;" ::"r"(to), "r"(v)))
PROBE(atom_exch32, asm volatile("atom.shared.exch.b32 %0,[%1],%2;" : "=r"(x) : "r"(to), "r"(v)))
PROBE(atom_cas32, asm volatile("atom.shared.cas.b32 %0,[%1],%2,%2;" : "=r"(x) : "r"(to), "r"(v)))
PROBE(atom_inc32, asm volatile("red.shared.add.u32 [%0],1;" ::"r"(to)))
PROBE(atom_exch64, asm volatile("atom.shared.exch.b64 %0,[%1],%2;" : "=l"(z) : "r"(to), "l"(wide)))
PROBE(atom_cas64, asm volatile("atom.shared.cas.b64 %0,[%1],%2,%2;" : "=l"(z) : "r"(to), "l"(wide)))
PROBE(ld8, asm volatile("ld.volatile.shared.u8 %0,[%1];" : "=r"(x) : "r"(to)))
PROBE(ld16, asm volatile("ld.volatile.shared.u16 %0,[%1];" : "=r"(x) : "r"(to)))
PROBE(ld32, asm volatile("ld.volatile.shared.u32 %0,[%1];" : "=r"(x) : "r"(to)))
PROBE(ld64, asm volatile("ld.volatile.shared.u64 %0,[%1];" : "=l"(z) : "r"(to)))
PROBE(ld128, asm volatile("ld.volatile.shared.v2.u64 {%0,%1},[%2];" : "=l"(z), "=l"(wide) : "r"(to)))
PROBE(st8, asm volatile("st.volatile.shared.u8 [%0],%1;" ::"r"(to), "r"(v)))
PROBE(st16, asm volatile("st.volatile.shared.u16 [%0],%1;" ::"r"(to), "r"(v)))
PROBE(st32, asm volatile("st.volatile.shared.u32 [%0],%1;" ::"r"(to), "r"(v)))
PROBE(st64, asm volatile("st.volatile.shared.u64 [%0],%1;" ::"r"(to), "l"(wide)))
PROBE(st128, asm volatile("st.volatile.shared.v2.u64 [%0],{%1,%1};" ::"r"(to), "l"(wide)))
PROBE(ldmatrix_x1, asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0},[%1];" : "=r"(x) : "r"(to)))
PROBE(ldmatrix_x2, asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1},[%2];" : "=r"(x), "=r"(y) : "r"(to)))
#define FOUR(how) unsigned a, b; \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3},[%4];" : "=r"(x), "=r"(y), "=r"(a), "=r"(b) : "r"(to)); z = a ^ b
PROBE(ldmatrix_x4, FOUR(""))
PROBE(ldmatrix_x4_trans, FOUR(".trans"))
PROBE(stmatrix_x4, asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0],{%1,%1,%1,%1};" ::"r"(to), "r"(v)))
PROBE(stmatrix_x1, asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0],{%1};" ::"r"(to), "r"(v)))
PROBE(stmatrix_x2, asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0],{%1,%1};" ::"r"(to), "r"(v)))

int main(int argc, char**) {
  const int repeats = argc > 1 ? 64 : 1, warps = argc > 1 ? 32 : 1;
  char *data, op[32];
  long long *out, cycles;
  cudaMalloc(&data, 1 << 20);
  cudaMemset(data, 0, 1 << 20);
  cudaMalloc(&out, 1024 * sizeof *out);
  for (Warp warp; scanf("%31s", op) == 1;) {
    for (int& address : warp.shared) if (scanf("%d", &address) != 1) return 2;
    for (int& offset : warp.global) if (scanf("%d", &offset) != 1) return 2;
    if (!probes.count(op)) return fprintf(stderr, "no probe for %s\n", op), 2;
    probes[op]<<<1, 32 * warps, 32768>>>(warp, data, out, repeats);
    if (cudaError_t error = cudaMemcpy(&cycles, out, sizeof cycles, cudaMemcpyDeviceToHost))
      return fprintf(stderr, "%s: %s\n", op, cudaGetErrorString(error)), 1;
    if (argc > 1) printf("%s %.2f\n", op, double(cycles) / repeats / warps);
  }
}
