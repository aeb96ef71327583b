"""A tensor-core kernel that saturates L2 by fetching the same operands again for each small tile."""

from __future__ import annotations

from warpsight.diagnose import places
from warpsight.diagnose.bound import limiting_load
from warpsight.diagnose.facts import Facts
from warpsight.diagnose.loads import PIPES
from warpsight.diagnose.rule import Cause, Fix, Missing, Suspect, cite_load, need, need_speed_of_light
from warpsight.diagnose.savings import busy_part
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.wording import figure, percent

_LEAST_L2 = 0.7
_LEAST_TENSOR = 0.15
_LEAST_REUSE = 4
# A tile twice as large each way fetches half as much for the same product.
_TRAFFIC = 0.5
_LEAST_BLOCKS_PER_SM = 2

_FIX = Fix(
    "Give each block a larger output tile, such as 128×128 or 128×256, or share loads across a cluster by multicast.",
    triton="Raise BLOCK_M and BLOCK_N, to 128×128 or 128×256 with num_warps=8.",
    cute="Use a larger CTA tile, such as 128×128 or 128×256, or a cluster with TMA multicast.",
)


def _check(facts: Facts, read: Lookup) -> Suspect | None:
    if facts.load("tensor") and facts.pressure("tensor") < _LEAST_TENSOR:
        return None
    need_speed_of_light(facts)
    top = limiting_load(facts)
    if not top or top.unit != "l2" or top.share < _LEAST_L2:
        return None
    if facts.load("tensor") is None:
        raise Missing("sm__pipe_tensor_cycles_active" + m.ELAPSED)
    # With so few blocks, larger ones would leave SMs idle.
    if need(read.fork(), m.GRID_SIZE) < _LEAST_BLOCKS_PER_SM * need(read.fork(), m.SM_COUNT):
        return None
    l2, tensor = cite_load(facts, read, "l2"), cite_load(facts, read, "tensor")
    reuse = need(read, m.L2_RATE) / max(need(read, m.DRAM_RATE), 1)
    if reuse < _LEAST_REUSE:
        return None
    return Suspect(
        f"Each tile fetches its operands anew, so L2 moves {figure(round(reuse))} times what DRAM does. It is "
        f"{percent(l2)} busy, and the tensor cores only {percent(tensor)}.",
        _FIX,
        (1 - _TRAFFIC) * busy_part(l2),
        relief={unit: _TRAFFIC for unit in ("l2", "l1", "lsu", *PIPES) if unit != "tensor"},
        place=lambda: places.stalled(read, "long_scoreboard"),
    )


CAUSE = Cause(
    "small_tiles",
    "Tiles too small",
    "A matrix kernel re-reads its operands from L2 so often that L2 saturates while the tensor cores have room.",
    _FIX.cuda,
    _check,
    (m.L2_RATE, m.DRAM_RATE),
    ("SpeedOfLight", "MemoryWorkloadAnalysis_Tables"),
)
