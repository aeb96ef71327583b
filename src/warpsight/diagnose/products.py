"""Telling a matrix product on the FMA pipe from other chains of FMAs."""

from __future__ import annotations

from warpsight.diagnose.facts import DRAM_BYTES, DRAM_READ, Facts
from warpsight.hardware import WARP_SIZE
from warpsight.metrics import names as m
from warpsight.metrics.derived import SECTOR_BYTES

FMA = ("FFMA", "HFMA2")
DEFECTS = ("uncoalesced_access", "shared_bank_conflicts", "local_memory", "small_grid", "low_occupancy")
"""Causes to fix before a product is rewritten."""

_OTHER_ARITHMETIC = ("FADD", "FMUL", "HMUL2", "MUFU", "FMNMX", "DFMA")
_REQUESTED = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
_LEAST_FMAS, _LEAST_FETCHES = 64, 4
"""For each thread."""
_LEAST_REUSE, _LEAST_REREADS = 8, 1.5

READS = (_REQUESTED,)


def is_fma_product(facts: Facts) -> bool:
    """Nearly all arithmetic is FMAs, their operands come from loads, and each byte from DRAM is used many times."""
    mix, peek = facts.mix, facts.lookup.peek
    fma, loads = mix.share(*FMA), mix.share("LDS", "LDG", "LD")
    if fma < 0.15 or mix.share(*_OTHER_ARITHMETIC) > 0.15 * fma or loads < fma / 40:
        return False
    executed, threads = mix.total * WARP_SIZE, (peek(m.GRID_SIZE) or 0) * (peek(m.BLOCK_SIZE) or 0)
    if fma * executed < _LEAST_FMAS * threads or loads * executed * 4 < _LEAST_REUSE * (peek(DRAM_BYTES) or 0):
        return False
    if mix.share("UTMALDG", "UBLKCP"):
        return True
    # Threads keep fetching, and fetch what others do too. A polynomial or a table lookup reads its input once.
    if mix.share("LDG", "LD", "LDGSTS") * executed < _LEAST_FETCHES * threads:
        return False
    sectors, fetched = peek(_REQUESTED), peek(DRAM_READ)
    return not (sectors and fetched) or sectors * SECTOR_BYTES >= _LEAST_REREADS * fetched
