"""How much of a launch's DRAM traffic its job needs.

No counter knows how large a kernel's data is, so a byte that is fetched twice looks like two that are needed. The
footprint settles that where the caller knows it. Otherwise the accesses must show that the data is streamed once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from warpsight.hardware import WARP_SIZE, WIDEST_ACCESS_BYTES
from warpsight.kernel.attribution.pointers import uses_only_its_arguments
from warpsight.kernel.diagnosis.global_accesses import WORD_BYTES, GlobalAccess
from warpsight.kernel.diagnosis.measurements import Measurements, peak_bandwidth
from warpsight.metrics import names as m

L2_SIZE = "device__attribute_l2_cache_size"
METRICS = (L2_SIZE, m.L1_TO_L2, m.L2_HIT_RATE)
_REDUCING_OPCODES = ("SHFL", "REDUX")

# Each of these is a judgement, made on the fit side of the corpus.
_SAME_BYTES_RATIO = 1.25
"""Two counts of bytes agree if neither is this many times the other. Halos, misalignment and ECC can add that much."""
_USABLE_L2_SHARE = 0.5
"""Data stays in L2 up to this part of its size, since an SM of the larger chips sees only half of it."""
_MAX_OPERANDS_PER_STREAM = 2.1
"""Each streamed element may meet one operand that L1 keeps, such as the vector of a matrix-vector product."""
_MAX_BYTES_PER_THREAD = 4 * WIDEST_ACCESS_BYTES
"""A thread that moves no more than three vectors in and one out has no room for a loop over its data."""
_MIN_BYTES_PER_THREAD = 2 * WORD_BYTES
"""A thread is taken to need one word in and one out."""
_MAX_STREAMING_HIT_PERCENT = 55
"""The highest L2 hit rate of a streaming kernel. Its stores count as hits, so a plain copy has about 50%."""
_LOOP_OVER_GAP = 1.5
"""Two accesses are in different loops if they run this many times as often as some instruction between them."""
_MIN_PASS_SHARE = 0.1
"""A pass loads this share of all loaded bytes."""


class NeededTraffic(NamedTuple):
    """The bytes that DRAM moved, and those of them that the job is shown to need."""

    moved_bytes: float
    needed_bytes: float
    is_settled: bool
    """Whether the rest is known not to be needed. Otherwise `needed_bytes` is only the least that the job needs."""
    asked_bytes: float = math.inf
    """The bytes that the kernel's global loads and stores ask for. Spills and unused parts of sectors come on top."""

    @property
    def most_needed_bytes(self) -> float:
        """The most that the job may need: no more than DRAM moved, and no more than the kernel asked for."""
        return self.needed_bytes if self.is_settled else min(self.moved_bytes, self.asked_bytes)

    @property
    def is_all_needed(self) -> bool:
        """Whether DRAM is shown to move nothing that the job could do without."""
        return self.is_settled and self.moved_bytes <= _SAME_BYTES_RATIO * self.needed_bytes


def needed_traffic(measured: Measurements) -> NeededTraffic | None:
    """Return what DRAM moved and what it had to; None where the input does not give DRAM's bytes."""
    moved_bytes = moved_dram_bytes(measured)
    if moved_bytes is None:
        return None
    cached_bytes = _USABLE_L2_SHARE * (measured.lookup.peek(L2_SIZE) or 0)
    # A footprint well above the traffic is that of buffers of which the launch touches only a part.
    footprint_bytes = measured.footprint_bytes
    if footprint_bytes and footprint_bytes <= _SAME_BYTES_RATIO * moved_bytes + cached_bytes:
        return NeededTraffic(moved_bytes, min(footprint_bytes, moved_bytes), is_settled=True)
    read_bytes = measured.lookup.peek(m.DRAM_READ)
    if read_bytes is not None and (measured.global_accesses or measured.lookup.peek(m.TMA_LOADED)):
        return _needed_by_accesses(measured, moved_bytes, min(read_bytes, moved_bytes), cached_bytes)
    return _needed_by_totals(measured, moved_bytes, cached_bytes)


def reread_bytes(measured: Measurements) -> float:
    """Return what DRAM reads beyond all that the launch's arguments point into, or 0 where that shows no re-read."""
    read_bytes, argument_bytes = measured.lookup.peek(m.DRAM_READ), measured.argument_bytes
    if not read_bytes or not argument_bytes:
        return 0.0
    # The unused parts of sectors are another cause's waste.
    asked_bytes = loaded_bytes(measured.global_accesses) + (measured.lookup.peek(m.TMA_LOADED) or 0)
    if min(read_bytes, asked_bytes) <= _SAME_BYTES_RATIO * argument_bytes:
        return 0.0
    return read_bytes - argument_bytes if uses_only_its_arguments(measured.table) else 0.0


def moved_dram_bytes(measured: Measurements) -> float | None:
    """Return the bytes that DRAM moved, by their count or else by its load; None if neither gives them."""
    counted_bytes = measured.lookup.peek(m.DRAM_BYTES)
    if counted_bytes is not None:
        return counted_bytes
    load, peak_bytes_per_s = measured.load("dram"), peak_bandwidth(measured.lookup)
    if load and peak_bytes_per_s and measured.duration_ns:
        return load.share * peak_bytes_per_s * measured.duration_ns / 1e9
    return None


def _needed_by_accesses(
    measured: Measurements, moved_bytes: float, read_bytes: float, cached_bytes: float
) -> NeededTraffic:
    """Return the needed traffic, by what each instruction asks for. `cached_bytes` is what L2 can keep."""
    lookup = measured.lookup
    copied_bytes, written_bytes = lookup.peek(m.TMA_LOADED) or 0, moved_bytes - read_bytes
    passes = passes_of(measured)
    asked_bytes = loaded_bytes(measured.global_accesses) + copied_bytes
    pass_bytes = max(map(loaded_bytes, passes), default=0) + copied_bytes if len(passes) > 1 else asked_bytes
    stored_bytes = sum(access.bytes for access in measured.global_accesses if not access.is_load)
    if copied_bytes:  # A kernel that loads with TMA stores with it too, and those stores have no count of their own.
        stored_bytes = max(stored_bytes, lookup.peek(m.L1_TO_L2) or 0)
    if _exchanges_through_global_memory(measured):
        return NeededTraffic(moved_bytes, min(read_bytes, pass_bytes), False, asked_bytes + stored_bytes)
    # The last of the output is still in L2 when the kernel ends. Stores beyond that went to the same addresses.
    output_bytes = min(stored_bytes, written_bytes + cached_bytes / _USABLE_L2_SHARE)

    if measured.argument_bytes and reread_bytes(measured):
        pass_bytes = min(pass_bytes, measured.argument_bytes)
        asked_bytes = measured.argument_bytes
    elif read_bytes <= cached_bytes or _streams_once(measured, read_bytes, pass_bytes, output_bytes):
        return NeededTraffic(moved_bytes, min(read_bytes, pass_bytes) + min(written_bytes, stored_bytes), True)
    # Data that is fetched twice did not fit in L2. Where DRAM serves every pass in full, one of them is needed.
    input_bytes = max(cached_bytes, output_bytes / max(len(passes), 1))
    if len(passes) > 1 and _agree(asked_bytes, read_bytes):
        input_bytes = pass_bytes
    needed_writes = min(written_bytes, stored_bytes / max(len(passes), 1))
    least_bytes = min(input_bytes, read_bytes, pass_bytes) + needed_writes
    return NeededTraffic(moved_bytes, least_bytes, is_settled=False, asked_bytes=asked_bytes + stored_bytes)


def _exchanges_through_global_memory(measured: Measurements) -> bool:
    """Return whether a block's steps meet at barriers with no shared memory. Its stores may then all be scratch."""
    if not measured.reduces_in_blocks:
        return False
    return all(access.space in ("global", "local") for access in measured.table.accesses.values())


def _streams_once(measured: Measurements, read_bytes: float, pass_bytes: float, output_bytes: float) -> bool:
    """Return whether DRAM delivers one pass over the data, in which no sharing could make it deliver a byte twice."""
    fetched_bytes = measured.lookup.peek(m.L2_TO_L1) or pass_bytes
    if read_bytes > _SAME_BYTES_RATIO * min(pass_bytes, fetched_bytes):
        return False
    if _repeats_its_loop(measured) or _reads_on_after_reducing(measured, read_bytes):
        return False
    # Either the loads share nothing, or one input is turned into one output of its size, as by a stencil.
    if _agree(pass_bytes, read_bytes) or read_bytes <= _SAME_BYTES_RATIO * output_bytes:
        return True
    # What blocks share through L2 may also come from DRAM again. What they share stays in L1 here.
    return pass_bytes <= _MAX_OPERANDS_PER_STREAM * read_bytes and _agree(fetched_bytes, read_bytes)


def _repeats_its_loop(measured: Measurements) -> bool:
    """Return whether the main load's loop runs several times in each warp, so that it may cover the same data again."""
    if measured.loads_once or not measured.global_loads:
        return False
    address, table = max(measured.global_loads, key=lambda load: load.bytes).address, measured.table
    code = table.code_at(address)
    loop = code.loop_at.get(address) if code else None
    if loop is None or loop.parent is None:
        return False
    outer_trips = table.executed.get(loop.parent.header, 0)
    is_inner_a_loop = table.executed.get(loop.header, 0) > _LOOP_OVER_GAP * outer_trips
    return is_inner_a_loop and outer_trips > _LOOP_OVER_GAP * measured.warps


def _reads_on_after_reducing(measured: Measurements, read_bytes: float) -> bool:
    """Return whether much of what DRAM delivers is loaded only after a reduction, as by an unrolled second pass."""
    if not measured.mix.share(*_REDUCING_OPCODES) or not measured.global_loads:
        return False
    table, loads = measured.table, measured.global_loads
    for address, instruction in table.instructions.items():
        if address > loads[0].address and instruction.opcode in _REDUCING_OPCODES and table.executed.get(address):
            earlier_bytes = loaded_bytes([load for load in loads if load.address < address])
            return read_bytes > _SAME_BYTES_RATIO * earlier_bytes > _MIN_PASS_SHARE * read_bytes
    return False


def _needed_by_totals(measured: Measurements, moved_bytes: float, cached_bytes: float) -> NeededTraffic:
    """Return the needed traffic of a launch whose input has no counts by instruction."""
    threads = measured.warps * WARP_SIZE
    is_plain_stream = moved_bytes <= _MAX_BYTES_PER_THREAD * threads and _caches_only_pass_data_on(measured)
    if moved_bytes <= cached_bytes or is_plain_stream:
        return NeededTraffic(moved_bytes, moved_bytes, is_settled=True)
    least_bytes = max(cached_bytes, _MIN_BYTES_PER_THREAD * threads)
    return NeededTraffic(moved_bytes, min(least_bytes, moved_bytes), is_settled=False)


def _caches_only_pass_data_on(measured: Measurements) -> bool:
    """Return whether neither cache is busier than DRAM, and L2 does not serve loads by itself."""
    hit_percent = measured.lookup.peek(m.L2_HIT_RATE) or 0
    return measured.utilization("l1", "l2") <= measured.utilization("dram") and hit_percent < _MAX_STREAMING_HIT_PERCENT


def _agree(first_bytes: float, second_bytes: float) -> bool:
    return max(first_bytes, second_bytes) <= _SAME_BYTES_RATIO * min(first_bytes, second_bytes)


def loaded_bytes(accesses: Sequence[GlobalAccess]) -> float:
    """Return the bytes that the loads among these accesses ask for."""
    return sum(access.bytes for access in accesses if access.is_load)


def passes_of(measured: Measurements) -> list[list[GlobalAccess]]:
    """Return the accesses of each loop that loads much of the data. Between two lies code that runs far less often."""
    executed = measured.table.executed
    access_at = {access.address: access for access in measured.global_accesses}
    loops: list[list[GlobalAccess]] = [[]]
    fewest_since_access = math.inf
    for address in sorted(executed):
        if access := access_at.get(address):
            current = loops[-1]
            if current and fewest_since_access < min(current[-1].executions, access.executions) / _LOOP_OVER_GAP:
                loops.append([])
            loops[-1].append(access)
            fewest_since_access = math.inf
        elif 0 < executed[address] < fewest_since_access:
            fewest_since_access = executed[address]
    min_bytes = _MIN_PASS_SHARE * loaded_bytes(measured.global_accesses)
    return [loop for loop in loops if loaded_bytes(loop) > min_bytes]
