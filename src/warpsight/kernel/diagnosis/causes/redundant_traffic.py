"""The same bytes, fetched again: from DRAM in a second pass, or from a cache by each thread that needs them."""

from __future__ import annotations

from typing import Literal

from warpsight.findings import MissingEvidence
from warpsight.hardware import WARP_SIZE
from warpsight.kernel.attribution.opcode_mix import PER_OPCODE
from warpsight.kernel.diagnosis.authors import Advice
from warpsight.kernel.diagnosis.cause import (
    SYMPTOMS,
    Detection,
    KernelCause,
    Waste,
    cite_utilization,
    locate_accesses,
    require_speed_of_light,
)
from warpsight.kernel.diagnosis.edits import fewer_instructions, keep_l2_traffic, l1_work_left
from warpsight.kernel.diagnosis.global_accesses import SECTORS, WORD_BYTES
from warpsight.kernel.diagnosis.instruction_mix import BOOKKEEPING
from warpsight.kernel.diagnosis.matrix_products import decide_fma_product
from warpsight.kernel.diagnosis.measurements import Measurements
from warpsight.kernel.diagnosis.needed_traffic import L2_SIZE, loaded_bytes, needed_traffic, passes_of, reread_bytes
from warpsight.kernel.savings import DemandEdit
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.support.wording import count, figure, percent, quantity

_SHARED_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"

# Each number below is a judgement, made on the fit side of the corpus, unless it says otherwise.
_MIN_PASS_TRIPS = 2
"""A pass is a loop, so its load runs at least this often in each warp."""
_MIN_PASS_INSTRUCTIONS, _MIN_REDUCTION_WAVEFRONTS = 100, 4
"""A warp that makes passes runs at least the instructions of two short loops, and the shuffles of one reduction."""
_MIN_PASS_SIZE = 0.9
"""A later pass loads at least this part of the first one's bytes."""
_L2_SHARE_FOR_ROWS = 0.25
"""Rows in progress overflow L2 from this part of its size on: an SM sees half of it, and shares that with outputs."""
_MIN_DRAM_REREADS = 0.3
"""DRAM serves a later pass if it reads this part of the data again."""

_MIN_CACHE_UTILIZATION = 0.55
"""Re-reads from a cache cost time from this utilization of it on."""
_MIN_LOAD_STALL_SHARE = 0.4
"""Re-reads also count while no unit is busy, if warps wait for loads for more than this share of their time."""
_MIN_REREADS, _MIN_AWAITED_REREADS = 2.5, 5
"""How often each byte must be loaded: where a cache is busy, and where warps only wait."""
_MIN_LOADS_PER_SHARED_STORE = 4
"""Shared loads are re-reads from this many for each store on. A tree or a scan loads what its last step stored."""
_STORED_BYTES_WEIGHT = 0.5
"""Where the inputs stay in L2 and DRAM reads little, they are taken to be this part of what is stored."""
_REUSE_KEPT = 0.4
"""Four outputs a thread share most of a filter's window."""
_BATCHED_LOADS = 4
"""The loads that are in flight together once a block stages its data."""

_MIN_BARRIER_SHARE, _MIN_STEP_STORES = 0.1, 1.5
"""A block works in steps if its warps spend this share of their time at barriers, and store this often each."""
_STEP_TRAFFIC_KEPT = 0.5
"""Steps in shared memory leave the first loads. In a tree, which halves with each step, those are half of all."""

_STEP_IN_SHARED_MEMORY = Advice(
    cuda="Load the block's data into shared memory once, do the steps there or by shuffles, and store only the result.",
)
_READ_ONCE = Advice(
    cuda="Read the data once: keep the row in registers or shared memory between the passes, or merge passes (sum and "
    "sum of squares together, an online softmax).",
    triton="Read the data once: hold the whole row in one block, or merge passes (sum and sum of squares together, an "
    "online softmax).",
    caller="shorten the reduced dimension, or split the reduction in two.",
)
_REUSE_IN_REGISTERS = Advice(
    cuda="Give each thread several neighbouring outputs, and keep the inputs that they share in registers.",
    triton="Load a tile once and compute several outputs from it, or give each program more rows that share the "
    "operand.",
)
_REUSE_IN_SHARED_MEMORY = Advice(
    cuda="Let a block fetch what its threads share once, into shared memory, or give each thread several outputs and "
    "keep their common inputs in registers.",
    triton="Give each program a larger tile of outputs, so that the inputs which they share are loaded once.",
)
_KEEP_SHARED_DATA_CACHED = Advice(
    cuda="Order the blocks so that those which share data run together (swizzle the block index into groups), or give "
    "each block more outputs for the data that it fetches.",
    triton="Order the programs so that those which share data run together (group the program ids, as GROUP_M does), "
    "or give each program more outputs for the data that it fetches.",
    cute="Swizzle the tile scheduler's raster order, or use a larger CTA tile{multicast}.",
    caller="split the call into pieces whose shared operand fits in L2.",
)


def _detect(measured: Measurements, lookup: Lookup) -> Detection | None:
    try:
        detection = _detect_in_counts(measured, lookup)
    except MissingEvidence:
        if detection := _detect_beyond_footprint(measured, lookup):
            return detection
        raise
    return detection or _detect_beyond_footprint(measured, lookup)


def _detect_in_counts(measured: Measurements, lookup: Lookup) -> Detection | None:
    """Detect the re-reads that the report shows by itself."""
    if detection := _detect_steps_in_global_memory(measured, lookup):
        return detection
    require_speed_of_light(measured)
    # A matrix product's re-reads from the caches are a matter of its tiles.
    if measured.uses_tensor_cores or (measured.mix.total and decide_fma_product(measured)):
        return None
    detection = _detect_passes(measured, lookup) or _detect_rereads(measured, lookup)
    if detection is None and not measured.global_accesses and _may_make_passes(measured):
        raise MissingEvidence(SECTORS)
    return detection


def _detect_steps_in_global_memory(measured: Measurements, lookup: Lookup) -> Detection | None:
    """Detect a block that meets at barriers and has no shared memory, so that its steps pass values through L2."""
    if any(lookup.peek(name) != 0 for name in (m.STATIC_SHARED, m.DYNAMIC_SHARED)):
        return None
    if not measured.stalls or not measured.stalls.share("barrier"):
        return None
    barrier_share, stores = measured.stalls.cite(lookup, "barrier"), lookup.get(m.l1_requests("st")) or 0
    if barrier_share < _MIN_BARRIER_SHARE or not 0 < _MIN_STEP_STORES * measured.warps <= stores:
        return None
    return Detection(
        f"Warps spend {percent(barrier_share)} of their time at barriers, in blocks with no shared memory: each step "
        "stores its values to global memory, and the next loads them again.",
        _STEP_IN_SHARED_MEMORY,
        DemandEdit(keep_l2_traffic(_STEP_TRAFFIC_KEPT), {"memory": _STEP_TRAFFIC_KEPT}),
        locate_accesses(measured, lambda access: access.kind == "store"),
        removes=(Waste.LOAD_WAITS,),
    )


def _detect_beyond_footprint(measured: Measurements, lookup: Lookup) -> Detection | None:
    """Detect that DRAM moves more than the launch's inputs and outputs, or reads more than its arguments hold."""
    traffic = needed_traffic(measured) if measured.footprint_bytes or measured.argument_bytes else None
    if traffic is None or traffic.is_all_needed:
        return None
    if traffic.needed_bytes == measured.footprint_bytes:
        moved_bytes = lookup.get(m.DRAM_BYTES) or traffic.moved_bytes
        kept = traffic.needed_bytes / moved_bytes
        waste = (
            f"DRAM moves {quantity(moved_bytes, 'byte')} for {quantity(traffic.needed_bytes, 'byte')} of inputs "
            f"and outputs: each byte about {figure(round(1 / kept, 1))} times."
        )
    elif wasted_bytes := reread_bytes(measured):
        kept = 1 - wasted_bytes / traffic.moved_bytes
        waste = (
            f"DRAM reads {quantity(lookup.get(m.DRAM_READ), 'byte')}, though the buffers that the kernel is given "
            f"hold only {quantity(measured.argument_bytes, 'byte')}."
        )
    else:
        return None
    busy, timing = cite_utilization(measured, lookup, "dram"), measured.timing
    return Detection(
        f"{waste} That keeps it {percent(busy)} busy.",
        _KEEP_SHARED_DATA_CACHED,
        # L2 serves the loads that went to DRAM again.
        DemandEdit({"dram": kept}, {"memory": kept + (1 - kept) * timing.l2 / timing.dram}, is_counted=True),
        locate_accesses(measured, lambda access: access.space != "shared" and access.kind in ("load", "copy")),
    )


def _may_make_passes(measured: Measurements) -> bool:
    """Return whether totals leave passes open. Those need loops, and a reduction, whose steps use the shared path."""
    instructions, wavefronts = measured.lookup.peek(m.INSTRUCTIONS), measured.lookup.peek(_SHARED_WAVEFRONTS)
    if measured.loop_trips is not None and measured.loop_trips < _MIN_PASS_TRIPS:
        return False
    if instructions and instructions < _MIN_PASS_INSTRUCTIONS * measured.warps:
        return False
    return wavefronts is None or wavefronts >= _MIN_REDUCTION_WAVEFRONTS * measured.warps


def _detect_passes(measured: Measurements, lookup: Lookup) -> Detection | None:
    """Detect a loop that only reads, a reduction, and a loop that reads as much again."""
    has_reduction = measured.mix.share("SHFL", "REDUX", "BAR") > 0
    demand = measured.demand
    if not has_reduction or demand is None or (measured.loop_trips or 0) < _MIN_PASS_TRIPS:
        return None
    passes = passes_of(measured)
    if len(passes) <= 1 or not all(access.is_load for access in passes[0]):
        return None
    pass_bytes = [loaded_bytes(loop) for loop in passes]
    data_bytes = pass_bytes[0]  # The last pass has other inputs too.
    if min(pass_bytes) < _MIN_PASS_SIZE * data_bytes:
        return None

    loads_kept = 1 - data_bytes / sum(pass_bytes)
    accesses_kept = 1 - data_bytes / sum(access.bytes for access in measured.global_accesses)
    work = {"l1": l1_work_left(measured, accesses_kept), "l2_reads": loads_kept}
    in_progress_bytes = data_bytes * min(demand.blocks_per_wave / demand.blocks, 1)
    dram_kept = _dram_kept_with_one_pass_less(lookup, data_bytes, in_progress_bytes)
    source = "the caches serve the later ones"
    if dram_kept is not None:
        work["dram"] = dram_kept
        source = f"DRAM delivers {quantity(lookup.peek(m.DRAM_READ), 'byte')}, as the rows in progress do not fit in L2"
    # The stores wait about as long as one more pass does.
    waits = {"memory": 1 - 1 / (len(passes) + 1)}
    later_loads = {access.address: access.bytes for loop in passes[1:] for access in loop if access.is_load}
    return Detection(
        f"The kernel makes {len(passes)} passes over what seems to be the same {quantity(data_bytes, 'byte')}, with "
        f"a reduction between them; {source}.",
        _READ_ONCE,
        fewer_instructions(measured, {"loads": loads_kept}, work, waits),
        lambda: later_loads,
    )


def _dram_kept_with_one_pass_less(lookup: Lookup, data_bytes: float, in_progress_bytes: float) -> float | None:
    """Return the part of DRAM's traffic that is left without one pass; None where the caches serve the later passes."""
    read_bytes, moved_bytes, l2_bytes = lookup.get(m.DRAM_READ), lookup.peek(m.DRAM_BYTES), lookup.peek(L2_SIZE)
    if not (read_bytes and moved_bytes and l2_bytes) or in_progress_bytes <= _L2_SHARE_FOR_ROWS * l2_bytes:
        return None
    rereads = read_bytes / data_bytes - 1
    return 1 - min(rereads, 1) * data_bytes / moved_bytes if rereads >= _MIN_DRAM_REREADS else None


def _detect_rereads(measured: Measurements, lookup: Lookup) -> Detection | None:
    """Detect threads that each load the bytes which their neighbours load too."""
    bottleneck = _reread_bottleneck(measured)
    if bottleneck is None:
        return None
    mix, unique_bytes = measured.mix, lookup.get(m.DRAM_READ)
    if not mix.total or unique_bytes is None:
        raise MissingEvidence(*(name for name in (PER_OPCODE, m.DRAM_READ) if not lookup.peek(name)))
    global_bytes, shared_bytes = _bytes_loaded_by_lanes(measured, lookup)
    asked_bytes = {
        "waits": global_bytes,
        "L2": min(lookup.peek(m.L2_TO_L1) or 0, global_bytes),
        "L1": global_bytes + shared_bytes,
    }[bottleneck]
    is_waiting = bottleneck == "waits"
    input_bytes = max(unique_bytes, _STORED_BYTES_WEIGHT * (lookup.peek(m.L1_TO_L2) or 0))
    if asked_bytes <= (_MIN_AWAITED_REREADS if is_waiting else _MIN_REREADS) * input_bytes:
        # Without the widths, the loads were counted as words, and they may be wide.
        if not measured.global_accesses and not is_waiting and mix.share("LDG", "LDS"):
            raise MissingEvidence(SECTORS)
        return None

    busy = cite_utilization(measured, lookup, "l1", "lsu", "l2")
    effect = "Warps wait for each of those loads" if is_waiting else f"That keeps {bottleneck} {percent(busy)} busy"
    space = "shared" if shared_bytes > global_bytes else "global"
    return Detection(
        f"Threads load {quantity(asked_bytes, 'byte')} to use the {quantity(unique_bytes, 'byte')} that DRAM "
        f"delivers: each byte about {count(round(asked_bytes / max(unique_bytes, 1)))} times. {effect}.",
        _REUSE_IN_REGISTERS if bottleneck == "L1" else _REUSE_IN_SHARED_MEMORY,
        _reuse_edit(measured, unique_bytes, asked_bytes, is_waiting),
        locate_accesses(measured, lambda access: access.space == space and access.kind == "load"),
        removes=(*SYMPTOMS, Waste.OVERHEAD_INSTRUCTIONS, Waste.NARROW_ACCESSES),
    )


def _reread_bottleneck(measured: Measurements) -> Literal["waits", "L1", "L2"] | None:
    """Return where re-reads would cost time: in a busy cache, or in waits for loads. None means that they would not."""
    load_stall_share = measured.stalls.share("long_scoreboard") if measured.stalls else 0.0
    if measured.max_utilization < _MIN_CACHE_UTILIZATION and load_stall_share > _MIN_LOAD_STALL_SHARE:
        return "waits"
    l1, l2 = measured.utilization("l1", "lsu"), measured.utilization("l2")
    if max(l1, l2) < max(_MIN_CACHE_UTILIZATION, measured.utilization("dram")):
        return None
    return "L2" if l2 > l1 else "L1"


def _bytes_loaded_by_lanes(measured: Measurements, lookup: Lookup) -> tuple[float, float]:
    """Return the bytes of global loads, and of shared loads that re-read.

    A load costs the same whether its lanes share a word or not, so every working lane's bytes count.
    """
    mix = measured.mix
    bytes_if_all_loaded = mix.total * (measured.lookup.peek(m.ACTIVE_LANES) or WARP_SIZE) * WORD_BYTES
    global_share, shared_share = mix.cite(lookup, "LDG", "LD"), mix.cite(lookup, "LDS")
    global_bytes = sum(load.lane_bytes for load in measured.global_loads) or global_share * bytes_if_all_loaded
    rereads_shared = shared_share > _MIN_LOADS_PER_SHARED_STORE * mix.share("STS")
    return global_bytes, shared_share * bytes_if_all_loaded if rereads_shared else 0.0


def _reuse_edit(measured: Measurements, unique_bytes: float, asked_bytes: float, is_waiting: bool) -> DemandEdit:
    """Return the edit that gives each thread or block several outputs, which share their inputs."""
    kept = max(_REUSE_KEPT, unique_bytes / asked_bytes)
    from_l2_bytes, to_l2_bytes = measured.lookup.peek(m.L2_TO_L1) or 0, measured.lookup.peek(m.L1_TO_L2) or 0
    l2_reads_kept = max(kept, min(unique_bytes / (from_l2_bytes or 1), 1))
    read_share = from_l2_bytes / (from_l2_bytes + to_l2_bytes) if from_l2_bytes else 0.0
    l2_kept = 1 - read_share * (1 - l2_reads_kept)
    edit = fewer_instructions(
        measured,
        dict.fromkeys(("loads", "shared", *BOOKKEEPING), kept),
        work={"l1": kept, "l2_reads": l2_reads_kept, "l2": l2_kept, "l2_writes": l2_kept, "port": l2_kept},
        waits={"memory": kept / _BATCHED_LOADS if is_waiting else kept},
    )
    return edit._replace(blocks=kept) if measured.loads_once and not is_waiting else edit


CAUSE = KernelCause(
    name="redundant_traffic",
    title="Redundant traffic",
    meaning="The same bytes are fetched again and again, by another pass or another thread, where registers or shared "
    "memory could have kept them.",
    advice=_REUSE_IN_REGISTERS.words(),
    detect=_detect,
    needs=(_SHARED_WAVEFRONTS, m.STATIC_SHARED, m.DYNAMIC_SHARED, m.l1_requests("st")),
    sections=("SourceCounters", "InstructionStats", "MemoryWorkloadAnalysis_Tables"),
    traits=(Waste.REREADS,),
)
