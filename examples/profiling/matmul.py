"""A Triton matrix product, and the profile of one launch of it:  python matmul.py"""

import torch
import triton
import triton.language as tl

import warpsight


@triton.jit
def matmul_kernel(a, b, c, n: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(1) * BM + tl.arange(0, BM)
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, n, BK):
        left = tl.load(a + rows[:, None] * n + (k + depth)[None, :])
        right = tl.load(b + (k + depth)[:, None] * n + cols[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + cols[None, :], total.to(tl.float16))


def operands(n):
    torch.manual_seed(0)
    return [torch.randn(n, n, device="cuda", dtype=torch.float16) for _ in range(2)]


def matmul(a, b, BM=128, BN=128, BK=64, warps=8, stages=3):
    n, c = len(a), torch.empty_like(a)
    matmul_kernel[n // BN, n // BM](a, b, c, n, BM, BN, BK, num_warps=warps, num_stages=stages)
    return c


def main(n):
    a, b = operands(n)
    matmul(a, b)
    with warpsight.profile_region():
        matmul(a, b)


if __name__ == "__main__":
    report = warpsight.ncu_run(main, 4096)
    print(report.diagnose())
    print(report.report_path)
