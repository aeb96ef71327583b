"""The real ncu on a real GPU. The scripts are those of examples/profiling."""

import json
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import ROOT

import warpsight
from warpsight.run.ncu.locate import find_ncu

pytestmark = pytest.mark.gpu
needs_cupy = pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy")
needs_triton = pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs PyTorch and Triton")


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "profiling", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def transpose(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    program = tmp_path_factory.mktemp("build") / "transpose"
    source = ROOT / "examples" / "transpose.cu"
    subprocess.run(["nvcc", "-O3", "-lineinfo", "-arch=native", "-o", program, source], check=True)
    return program


def python(*arguments):
    output = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    print(output)
    return output


def test_doctor(cli, transpose):
    outcome = cli("doctor", "--", transpose)
    print(outcome.out)
    assert outcome.status == 0 and "warning" not in outcome.out
    assert "No kernel matched" in cli("doctor", "-k", "absent", "--", transpose).out


def test_run(cli, transpose):
    outcome = cli("run", "-k", "regex:tiled", "--format", "json", "--", transpose)
    (launch,) = outcome.json["launches"]
    assert launch["findings"][0]["cause"] == "shared_bank_conflicts" and launch["findings"][0]["where"]


@pytest.mark.parametrize("tracer", ["cupti", "ncu"])
def test_auto_on_an_executable(cli, transpose, tracer):
    program = cli("run", "--auto", "--tracer", tracer, "--format", "json", "--", transpose).json["program"]
    assert program["kernel_count"] == 3 and "transpose_naive" in program["profiled"][0]["name"]


READERS = """
constexpr size_t COUNT = 1 << 26;
__device__ float variable[3 * COUNT];
__device__ void add_up(const float* data, float* sums) {
  float sum = 0;
  for (int part = 0; part < 16; part++) sum += data[(blockIdx.x * 16 + part) * 256 + threadIdx.x];
  if (sum > blockIdx.y) sums[threadIdx.x] = sum;
}
__global__ void read_again(const float* data, float* sums) { add_up(data, sums); }
__global__ void read_through_table(float** table, float* sums) { add_up(table[blockIdx.y], sums); }
__global__ void read_variable(float* sums) { add_up(variable, sums); }
int main() {
  float *data, *sums, *buffers[3], **table;
  cudaMalloc(&data, 4 * COUNT), cudaMalloc(&sums, 1024), cudaMalloc(&table, sizeof buffers);
  for (float*& buffer : buffers) cudaMalloc(&buffer, 4 * COUNT);
  cudaMemcpy(table, buffers, sizeof buffers, cudaMemcpyHostToDevice);
  while (cudaDeviceSynchronize() == cudaSuccess) {
    read_again<<<dim3(COUNT / 4096, 3), 256>>>(data, sums);
    read_through_table<<<dim3(COUNT / 4096, 3), 256>>>(table, sums);
    read_variable<<<3 * COUNT / 4096, 256>>>(sums);
  }
}
"""
TRITON_READER = """
import torch, triton, triton.language as tl

@triton.jit
def read_again(data, sums, BLOCK: tl.constexpr):
    values = tl.load(data + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.store(sums + tl.program_id(1) * tl.num_programs(0) + tl.program_id(0), tl.sum(values))

data, sums = torch.randn(1 << 26, device="cuda"), torch.empty(4, 1 << 14, device="cuda")
while True:
    read_again[(1 << 14, 4)](data, sums, 4096)
    torch.cuda.synchronize()
"""


def savings_of_rereads(*command):
    """What `run --auto` says that each profiled kernel would save by reading its data once."""
    savings = {}
    for kernel in warpsight.auto_run([str(word) for word in command]).diagnose().profiled:
        findings = [finding for finding in kernel.diagnosis.findings if finding.cause == "redundant_traffic"]
        savings[kernel.diagnosis.name] = findings[0].saving if findings else None
    return savings


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_allocations_behind_pointer_arguments_show_rereads():
    Path("readers.cu").write_text(READERS)
    subprocess.run(["nvcc", "-O3", "-lineinfo", "-arch=native", "-o", "readers", "readers.cu"], check=True)
    savings = savings_of_rereads("./readers")
    assert savings.pop("read_again") > 0.15 and savings == {"read_through_table": None, "read_variable": None}


@needs_triton
def test_the_tensors_of_a_triton_kernel_show_rereads():
    Path("reader.py").write_text(TRITON_READER)
    assert savings_of_rereads(sys.executable, "reader.py")["read_again"] > 0.15


@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")
def test_auto_on_a_model(cli):
    script = ROOT / "examples" / "programs" / "train_llama.py"
    program = cli("run", "--auto", "--format", "json", "--", sys.executable, script).json["program"]
    profiled = {one["name"] for one in program["profiled"]}
    covered = sum(one["step_ns"] for one in program["kernels"] if one["name"] in profiled)
    assert program["steps"] >= 4 and covered > 0.7 * sum(one["step_ns"] for one in program["kernels"])


BUSY_LOOP = """
import torch
model = torch.nn.Linear(4096, 4096).cuda()
x = torch.randn(4096, 4096, device="cuda")
model(x)
print("started", flush=True)
while True:
    model(x).sum().item()
"""


@needs_triton
def test_another_process_on_the_gpu_is_noticed(cli):
    Path("busy.py").write_text(BUSY_LOOP)
    command = [sys.executable, "busy.py"]
    auto = ("run", "--auto", "--budget", 0, "--steady", 1, "--format", "json", "--", *command)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            time.sleep(1)
            shared = cli(*auto)
        finally:
            other.kill()
    alone = cli(*auto)
    assert "Other processes kept the GPU" in shared.out
    assert alone.status == 0 and "Other processes" not in alone.out


def test_timeline(cli, transpose):
    if find_ncu().version < (2026, 1):
        pytest.skip("needs ncu 2026.1")
    assert cli("run", "--preset", "timeline", "-c", 1, "--", transpose).status == 0
    assert cli("sm", "ncu-reports/report0.ncu-rep", "--format", "csv").out.count("\n") > 1000


def test_time_out(cli, transpose):
    program = f"import subprocess\nwhile True: subprocess.run([{str(transpose)!r}], start_new_session=True)"
    outcome = cli("run", "--preset", "key", "--timeout", 10, "--", sys.executable, "-c", program)
    print(outcome.err)
    assert outcome.status == 3 and "Timed out" in outcome.err
    assert len(warpsight.load("ncu-reports/report0.ncu-rep")) >= 1


def test_a_command_sweep(cli, transpose):
    program = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:2]) or int(sys.argv[2]))"
    options = ["-p", "STATUS=0,5", "--repeats", 2, "-k", "transpose_padded", "--gpus", "all", "--format", "json"]
    good, bad = cli("sweep", *options, "--", sys.executable, "-c", program, transpose, "{STATUS}").json["rows"]
    assert good["bound"] == "dram" and "exit status 5" in bad["error"]


@needs_triton
def test_workers_of_torchrun(cli):
    Path("worker.py").write_text("import torch\ntorch.ones(1 << 20, device='cuda')\ntorch.cuda.synchronize()")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"]
    outcome = cli("run", "--preset", "key", "--", *torchrun, "worker.py")
    print(outcome.err, outcome.out)
    report = warpsight.load("ncu-reports/report0.ncu-rep")
    assert len({launch.process.pid for launch in report}) == 2 and report[0].device.ordinal == 0


@needs_triton
def test_a_script():
    report = warpsight.load(python("matmul.py").splitlines()[-1])
    assert [launch.name for launch in report] == ["matmul_kernel"]


@needs_triton
def test_module_level():
    assert [line.partition(":")[0] for line in python("module_level.py").splitlines()] == [
        "gather, stride 1",
        "gather, stride 8",
    ]
    assert [launch.name for launch in warpsight.load("ncu-reports/report1.ncu-rep")] == ["gather"]


def add_ones(size):
    import torch

    return torch.ones(size, device="cuda") + 1


@needs_triton
def test_under_pytest():
    options = warpsight.NcuOptions(preset="key", report="report")
    report = warpsight.ncu_run(add_ones, size=1 << 20, ncu_options=options)
    assert len(report) == 2 and None not in report[1].key_metrics().values()


@needs_triton
def test_a_notebook():
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel()
    try:
        for cell in json.loads(Path("notebook.ipynb").read_text())["cells"]:
            if cell["cell_type"] == "code":
                assert client.execute_interactive("".join(cell["source"]), timeout=200)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    (launch,) = warpsight.load("ncu-reports/report0.ncu-rep")
    assert launch.name == "softmax" and "tl.load" in launch.source().render()


@needs_triton
def test_tile_sweep():
    python("tile_sweep.py")
    result = warpsight.load_sweep("ncu-reports/sweep0")
    assert sum(row.status == "ok" for row in result.rows) == 9 and result.baseline.status == "ok"
    assert result.winner.parameters["BM"] >= 64 and result.rows[-1].why
    assert len(list(Path(result.folder, "reports").glob("*.ncu-rep*"))) == 1


def poke_as(*names):
    import cupy

    buffer = cupy.empty(32, "float32")
    source = "".join(f'extern "C" __global__ void {name}(float* p) {{ *p = 1; }}' for name in names)
    kernels = [cupy.RawModule(code=source).get_function(name) for name in names]
    with warpsight.profile_region("step"):
        for kernel in kernels:
            kernel((1,), (32,), (buffer,))


@needs_cupy
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"nvtx": "step"}, ["own"]),
        ({"replay_mode": "application", "nccl": True}, ["ncclDevKernel_Test", "own"]),
        ({"replay_mode": "app-range"}, ["range"]),
    ],
    ids=["filters", "application", "whole_range"],
)
def test_options(options, names):
    options = warpsight.NcuOptions(preset="key", report="report", **options)
    report = warpsight.ncu_run(poke_as, "ncclDevKernel_Test", "own", ncu_options=options)
    assert [launch.name for launch in report] == names


def faulty(offset):
    import cupy

    source = 'extern "C" __global__ void poke(float* p, long long at) { p[at] = 1; }'
    cupy.RawKernel(source, "poke")((1,), (32,), (cupy.empty(32, "float32"), cupy.int64(offset)))


@needs_cupy
def test_a_sweep_outlives_a_bad_access():
    options = warpsight.NcuOptions(preset="key")
    result = warpsight.sweep(faulty, {"offset": [0, 1 << 40, 1]}, repeats=2, ncu_options=options, folder="out")
    print(result)
    assert [row.status for row in result.rows] == ["ok", "ok", "failed"] and "ILLEGAL" in result.rows[-1].error
