"""The root causes, one module each. A new cause is a module with a `CAUSE`, listed here."""

from warpsight.diagnose.causes import (
    atomic_contention,
    barrier_wait,
    divergence,
    exposed_latency,
    legacy_mma,
    load_imbalance,
    local_memory,
    low_occupancy,
    shared_bank_conflicts,
    slow_pipe,
    small_grid,
    small_tiles,
    tensor_cores_unused,
    uncoalesced_access,
)
from warpsight.diagnose.rule import Cause

CAUSES: dict[str, Cause] = {
    module.CAUSE.name: module.CAUSE
    for module in (
        local_memory,
        atomic_contention,
        shared_bank_conflicts,
        uncoalesced_access,
        slow_pipe,
        legacy_mma,
        small_tiles,
        tensor_cores_unused,
        divergence,
        small_grid,
        load_imbalance,
        barrier_wait,
        low_occupancy,
        exposed_latency,
    )
}
"""Of two with equal savings, the earlier ranks first."""
