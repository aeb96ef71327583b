#!/bin/sh
# Rebuilds the cubins of this folder. It needs nvcc, zstd, and a Python with nvidia-cutlass-dsl and a Triton that
# records call sites (3.9 does), but no GPU. The cubins embed their sources' paths, so it works in a neutral folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=/tmp/warpsight/source
mkdir -p $work
cp "$here"/*.cu "$here"/*.py $work
cd $work

for sm in 75 90 120; do nvcc -arch=sm_$sm -lineinfo -cubin kernels.cu -o sm$sm.cubin; done
nvcc -arch=sm_90 -cubin kernels.cu -o bare.cubin
nvcc -arch=sm_100a -lineinfo -rdc=true -c other.cu kernels.cu
nvcc -arch=sm_100a -dlink -cubin other.o kernels.o -o linked.cubin
CUTE_DSL_ARCH=sm_90a CUTE_DSL_LINEINFO=1 CUTE_DSL_KEEP=cubin python cute_kernel.py
mv cutlass_*.cubin cute.cubin
python triton_kernel.py triton.cubin

for cubin in *.cubin; do zstd -q -19 -f "$cubin" -o "$here/$cubin.zst"; done
