"""A matrix product on the ordinary FMA pipe."""

from __future__ import annotations

from warpsight.diagnose import places
from warpsight.diagnose.facts import DRAM_BYTES, DRAM_READ, Facts
from warpsight.diagnose.loads import PIPES
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load
from warpsight.hardware import WARP_SIZE
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.metrics.derived import SECTOR_BYTES
from warpsight.source.opcodes import PER_OPCODE
from warpsight.wording import figure, percent

_FMA = ("FFMA", "HFMA2")
_OTHER_ARITHMETIC = ("FADD", "FMUL", "HMUL2", "MUFU", "FMNMX", "DFMA")
_LOADS = ("LDS", "LDG", "LD")
_REQUESTED = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
_LEAST_FETCHES = 4
_LEAST_REREADS = 1.5
# A product keeps each thread's accumulators in registers once FMAs make up this much of the instructions.
_REGISTER_TILED = 0.7
# A well-fed tensor kernel does not quite hold its pipe at the roof of other units.
_FEEDING = 1.2
# The whole main loop is replaced, so the other units' roofs decide what is saved.
_REWRITTEN = 0.95
_DEFECTS = ("uncoalesced_access", "shared_bank_conflicts", "local_memory", "small_grid", "low_occupancy")


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    chip = facts.chip
    if (chip and not chip.tensor_fp16) or facts.uses_tensor_cores:
        return None
    if not facts.mix.total:
        if facts.load("fma") and facts.pressure("fma") < 0.1:
            return None
        raise Missing(PER_OPCODE)
    if not chip or not _looks_like_a_product(facts, read) or not _streams_shared_operands(facts, read):
        return None
    share = facts.mix.cite(read, *_FMA)
    cite_load(facts, read, "fma")
    if facts.mix.share("HFMA2") > facts.mix.share("FFMA"):
        precision, gain = "FP16", chip.tensor_fp16 / (2 * chip.fp32)
    elif chip.tensor_tf32 >= 2 * chip.fp32:
        precision, gain = "TF32", chip.tensor_tf32 / chip.fp32
    else:
        precision, gain = "FP16", chip.tensor_fp16 / 2 / chip.fp32
    kept = min(_FEEDING / gain, 1.0)
    return Suspect(
        f"This looks like a matrix product on the FMA pipe: {percent(share)} of the instructions are FMAs fed by "
        f"loads, and none is an MMA. In {precision} the tensor cores have {figure(round(gain))} times the peak.",
        Fix(
            f"If {precision} inputs are precise enough, use the tensor cores: cuBLAS, CUTLASS or wmma "
            "(in PyTorch: autocast, or allow TF32).",
            triton='Use tl.dot on 16-bit operands, or with input_precision="tf32", in blocks of at least 16 each way.',
            cute="Replace the universal FMA atom with a tensor-core MMA atom.",
        ),
        _REWRITTEN,
        # Fragments are loaded once for a whole tile, which also frees the load/store pipe.
        relief={**dict.fromkeys((*PIPES, "l1", "lsu"), kept / 2), "fma": kept},
        place=lambda: places.by_address(read, places.EXECUTED),
        after=() if share >= _REGISTER_TILED else _DEFECTS,
        explains=("exposed_latency", "barrier_wait"),
    )


def _looks_like_a_product(facts: Facts, read: Lookup) -> bool:
    """Nearly all arithmetic is FMAs, their operands come from loads, and each byte from DRAM is used many times."""
    fma, loads = facts.mix.share(*_FMA), facts.mix.share(*_LOADS)
    if fma < 0.15 or facts.mix.share(*_OTHER_ARITHMETIC) > 0.15 * fma or loads < fma / 40:
        return False
    executed = facts.mix.total
    moved, threads = read.peek(DRAM_BYTES), (read.peek(m.GRID_SIZE) or 0) * (read.peek(m.BLOCK_SIZE) or 0)
    loaded_bytes = loads * executed * 32 * 4
    return fma * executed * 32 >= 64 * threads and (moved is None or loaded_bytes >= 8 * moved)


def _streams_shared_operands(facts: Facts, read: Lookup) -> bool:
    """Threads keep fetching, and fetch what others do too. A polynomial or a table lookup reads its input once."""
    if facts.mix.share("UTMALDG", "UBLKCP"):
        return True
    threads = (read.peek(m.GRID_SIZE) or 0) * (read.peek(m.BLOCK_SIZE) or 0)
    if facts.mix.share("LDG", "LD", "LDGSTS") * facts.mix.total * WARP_SIZE < _LEAST_FETCHES * threads:
        return False
    sectors, fetched = read.peek(_REQUESTED), read.peek(DRAM_READ)
    return not (sectors and fetched) or sectors * SECTOR_BYTES >= _LEAST_REREADS * fetched


CAUSE = Cause(
    "tensor_cores_unused",
    "Tensor cores unused",
    "The kernel multiplies matrices with ordinary FMA instructions, while the tensor cores idle.",
    "Use FP16, BF16 or TF32 operands through tl.dot, CUTLASS or cuBLAS.",
    _check,
    (places.EXECUTED, _REQUESTED),
    ("InstructionStats",),
)
