"""What several parts of the diagnosis need to know about a launch, worked out once."""

from __future__ import annotations

import math
from functools import cached_property

from warpsight.hardware import FEWEST_SMS, WARP_SIZE, chip_of
from warpsight.kernel.attribution.table import table_of
from warpsight.kernel.bank_conflicts import verdict as bank_verdicts
from warpsight.kernel.diagnosis import global_accesses, instruction_mix, stalls
from warpsight.kernel.diagnosis.global_accesses import GlobalAccess
from warpsight.kernel.diagnosis.instruction_mix import InstructionMix
from warpsight.kernel.diagnosis.stalls import StallShares
from warpsight.kernel.failure import has_failed
from warpsight.kernel.savings import Demand, calibrate, count_demand, counting, predict_time, unified, units
from warpsight.kernel.savings.units import UnitLoad
from warpsight.metrics import Lookup
from warpsight.metrics import names as m
from warpsight.model import LaunchRecord

MEAN_SM_CYCLES = "sm__cycles_active.avg"
BUSIEST_SM_CYCLES = "sm__cycles_active.max"
CLUSTER_SIZE = "launch__cluster_size"
SHARED_PATH_LOAD = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed"
_MEMORY_CLOCK_KHZ, _BUS_WIDTH_BITS = "device__attribute_memory_clock_rate", "device__attribute_global_memory_bus_width"
METRICS = (
    *counting.METRICS, *stalls.METRICS, *instruction_mix.METRICS, *global_accesses.METRICS, *bank_verdicts.METRICS,
    m.SM_ACTIVE, m.OCCUPANCY, m.TENSOR_ACTIVE, CLUSTER_SIZE, MEAN_SM_CYCLES, BUSIEST_SM_CYCLES, SHARED_PATH_LOAD,
    m.DRAM_BYTES, m.DRAM_WRITTEN, _MEMORY_CLOCK_KHZ, _BUS_WIDTH_BITS,
)  # fmt: skip

# Every threshold here is a judgement, made on the fit side of the corpus.
FULL_COVERAGE = 0.9
"""With a block for this share of the SMs, the few that are left out are a matter of rounding."""
HALF_EMPTY_WAVES = 0.5
"""Below this many waves, the grid sets the occupancy, and not the kernel's resources."""
_MAX_DOUBTFUL_BLOCK_SIZE = 64
"""A block of up to this many threads may be a matrix kernel's, which needs few warps."""

_COLD_START_FACTOR = 1.4
"""A launch that does next to nothing takes this many times an empty one: it fetches code and data from cold caches."""
_SHORT_LAUNCH_SHARE = 0.5
"""A launch is too short to tune when this share of its time is the launch itself."""
_BRIEF_BLOCK_NS = 2000
"""A block that lives no longer than this leaves its slot empty while the next one is launched."""
_DISPATCH_BOUND_SHARE = 0.6
"""Blocks are brief too when starting them takes this share of the launch."""

_TENSOR_NOISE = 0.08
"""HFMA2.MMA, which compilers use even to move constants, loads the tensor pipe with up to 5% of the issue cycles."""
_MIN_CYCLES_PER_MMA = 1.5
"""HFMA2.MMA holds the tensor pipe for one cycle, and a matrix instruction for more than this."""

_LOADS_PER_LOOP_TRIP = 2
"""The global loads in one trip of a loop, where the report does not have them by instruction."""
_MAX_SINGLE_TRIPS = 1.5
"""A thread that runs its main load no more often than this takes one element."""
_MIN_REDUCTION_BARRIERS = 4
"""A tree in shared memory has at least this many barriers."""

_MIN_IDLE_SHARE = 0.08
"""SMs that idle for less of the time than this, beyond what the launch's start explains, are balanced."""
_START_ALLOWANCE, _ESTIMATED_START_ALLOWANCE = 1.5, 3
"""The idle time that a launch's start and end explain, in launch costs: with and without the busiest SM's cycles."""
_USUAL_OCCUPANCY_REACHED = 0.85
"""Any kernel achieves about this part of its theoretical occupancy, as blocks start and drain."""
_MIN_SM_BALANCE, _MAX_FINISHED_WARP_SHARE = 1e-3, 0.99
"""Limits that keep the factors of imbalance finite."""

_MIN_DRAM_PERCENT = 1
"""A smaller share of DRAM's peak is printed too coarsely to work the peak out from."""
_TRANSFERS_PER_MEMORY_CLOCK = 2
"""DRAM runs at double data rate."""


def peak_bandwidth(lookup: Lookup) -> float | None:
    """Return DRAM's peak in bytes/s; None where the report does not give it."""
    if unified_peak := unified.unified_peak_bandwidth(lookup):
        return unified_peak
    bytes_per_s = lookup.peek(m.DRAM_RATE)
    if bytes_per_s and (lookup.peek(m.DRAM) or 0) >= _MIN_DRAM_PERCENT:
        return bytes_per_s / (lookup.fraction(m.DRAM) or 1)
    clock_khz, bus_bits = lookup.peek(_MEMORY_CLOCK_KHZ), lookup.peek(_BUS_WIDTH_BITS)
    return _TRANSFERS_PER_MEMORY_CLOCK * clock_khz * 1e3 * bus_bits / 8 if clock_khz and bus_bits else None


class Measurements:
    """One launch, as the causes see it. Shares run from 0 to 1.

    Nothing that is read here is cited. A cause that relies on a measurement cites it through its own lookup.
    """

    def __init__(
        self, launch: LaunchRecord, footprint_bytes: float | None = None, argument_bytes: float | None = None
    ) -> None:
        self.launch = launch
        self.footprint_bytes = footprint_bytes
        """The bytes of the launch's inputs and outputs, where the caller knows them."""
        self.argument_bytes = argument_bytes
        """The bytes of the buffers that its arguments point into, where the caller knows them. It may use only part."""
        self.lookup = Lookup(launch)
        self.table = table_of(launch)
        self.chip = chip_of(launch.device)
        self.is_unknown_chip = self.chip is None and launch.device.compute_capability is not None
        """Whether the input names a chip, and it is not one that we know."""
        self.timing = counting.timing_of(self.chip)
        self.is_kernel = launch.kind == "kernel"
        self.duration_ns = self.lookup.peek(m.DURATION) or None
        self.has_failed = has_failed(self.lookup)
        """A launch that ran takes time and SM cycles. No claim may rest on the loads of one that did not."""
        self.sub_unit_loads = {} if self.has_failed else units.read_unit_loads(self.lookup)
        """The load of each unit of the time model, by its name, with sub-units listed separately."""
        self.loads = units.merge_sub_units(self.sub_unit_loads)
        """The loads as a user sees them, busiest first."""
        self._load_by_unit = {load.unit: load for load in self.loads}

    def load(self, unit: str) -> UnitLoad | None:
        """Return a unit's load over the whole launch; None where the report does not measure it."""
        return self._load_by_unit.get(unit)

    def utilization(self, *unit_names: str) -> float:
        """Return the share of peak of the busiest of these units. One that is not measured counts as idle.

        A unit inside the SM is counted only while its SM has work, so an idle SM does not hide a saturated one.
        """
        # The causes ask this dozens of times a launch, and a plain loop takes a third as long as `max`.
        highest = 0.0
        for unit in unit_names:
            if (utilization := self._utilizations.get(unit, 0.0)) > highest:
                highest = utilization
        return highest

    @cached_property
    def _utilizations(self) -> dict[str, float]:
        return {
            load.unit: min(load.share / self.sm_balance, 1.0) if load.unit in units.SM_UNITS else load.share
            for load in self.loads
        }

    @cached_property
    def max_utilization(self) -> float:
        """The utilization of the busiest unit of all."""
        return max(self._utilizations.values(), default=0.0)

    @cached_property
    def has_speed_of_light(self) -> bool:
        """Whether the loads of both compute and memory are known. An idle side says nothing of the other."""
        if self.has_failed or self.lookup.peek(m.COMPUTE) is None:
            return False
        # Where memory is shared with the CPU, ncu's memory total leaves it out.
        if "dram" not in self.sub_unit_loads and unified.has_unified_memory(self.lookup):
            return False
        return {"l1", "l2", "dram"} <= self.sub_unit_loads.keys() or self.lookup.peek(m.MEMORY) is not None

    @cached_property
    def counted_demand(self) -> Demand | None:
        """The demand by counts alone. A saving needs every roof, so there is none without the speed of light."""
        return count_demand(self.lookup, self.sub_unit_loads) if self.has_speed_of_light else None

    @cached_property
    def predicted_ns(self) -> float | None:
        """The duration that the time model expects from the counts; None where the input has no absolute times."""
        demand = self.counted_demand
        return predict_time(demand).total if demand and demand.launch_ns else None

    @cached_property
    def demand(self) -> Demand | None:
        """The demand that takes the measured time, with the measured imbalance. Fixes are priced on it."""
        demand = self.counted_demand
        if demand is None or not self.duration_ns:
            return demand
        if self.sm_idle_share:
            skew_from_block_count = demand.blocks_per_sm * demand.sm_count / demand.blocks
            sm_skew = max(1 / (1 - self.sm_idle_share) / skew_from_block_count, 1.0)
        else:
            sm_skew = min(demand.sm_skew, 1 / self.sm_balance)
        demand = demand._replace(sm_skew=sm_skew, warp_skew=1 / (1 - self.finished_warp_share))
        return calibrate(demand, self.duration_ns, self.stalls.by_wait() if self.stalls else None)

    @cached_property
    def partial_demand(self) -> Demand | None:
        """The demand that takes the measured time, where the report has no speed of light. It lacks some units.

        It is None unless the report says where the time goes: by the stalls, or by the loads of both L2 and DRAM.
        """
        if self.has_failed or not self.duration_ns or not (self.stalls or (self.load("l2") and self.load("dram"))):
            return None
        demand = count_demand(self.lookup, self.sub_unit_loads)
        if demand is None:
            return None
        stall_shares = self.stalls.by_wait() if self.stalls else None
        return calibrate(demand._replace(is_rough=True), self.duration_ns, stall_shares)

    @cached_property
    def is_rough(self) -> bool:
        """Whether there is a demand, and it rests on assumed counts."""
        return self.counted_demand is not None and self.counted_demand.is_rough

    @cached_property
    def launch_share(self) -> float:
        """The share of the time that is the launch itself, and that no change to the kernel can remove."""
        if not self.duration_ns:
            return 0.0
        return min(_COLD_START_FACTOR * self.timing.launch_ns / self.duration_ns, 1.0)

    @property
    def is_short(self) -> bool:
        """Whether most of the time is the fixed cost of a launch."""
        return self.launch_share >= _SHORT_LAUNCH_SHARE

    @cached_property
    def warps_per_block(self) -> int:
        """The number of warps in a block; 0 when unknown."""
        return math.ceil((self.lookup.peek(m.BLOCK_SIZE) or 0) / WARP_SIZE)

    @cached_property
    def warps(self) -> float:
        """The number of warps that the launch starts; 0 when unknown."""
        return (self.lookup.peek(m.GRID_SIZE) or 0) * self.warps_per_block

    def per_warp(self, *opcodes: str) -> float:
        """Return how many instructions with these opcodes the average warp runs; 0 when unknown."""
        return self.mix.share(*opcodes) * self.mix.total / self.warps if self.warps else 0.0

    @cached_property
    def loop_trips(self) -> float | None:
        """How often a warp runs the global load that brings the most bytes; None when unknown."""
        if not self.warps:
            return None
        if self.global_loads:
            return max(self.global_loads, key=lambda load: load.bytes).executions / self.warps
        return self.per_warp("LDG") / _LOADS_PER_LOOP_TRIP if self.mix.total else None

    @property
    def loads_once(self) -> bool:
        """Whether a thread takes one element, or is not known to take more."""
        return (self.loop_trips or 0) <= _MAX_SINGLE_TRIPS

    @cached_property
    def reduces_in_blocks(self) -> bool:
        """Whether a block combines its threads' values, by shuffles or by a tree in shared memory."""
        barriers = self.per_warp("BAR")
        has_tree = barriers >= max(_MIN_REDUCTION_BARRIERS, self.per_warp("LDG", "LD"))
        return has_tree or (barriers > 0 and self.mix.share("SHFL", "REDUX") > 0)

    @cached_property
    def sm_coverage(self) -> float | None:
        """The share of the SMs that get a block; None when unknown."""
        if not self.is_kernel:
            return None
        blocks, sm_count = self.lookup.peek(m.GRID_SIZE), self.lookup.peek(m.SM_COUNT)
        if blocks and sm_count:
            return min(blocks / sm_count, 1.0)
        return 1.0 if (self.lookup.peek(m.WAVES) or 0) >= 1 else None

    @property
    def leaves_sms_empty(self) -> bool:
        """Whether the grid is known to leave more SMs without a block than rounding would."""
        return self.sm_coverage is not None and self.sm_coverage < FULL_COVERAGE

    @property
    def has_few_blocks(self) -> bool:
        """Whether the grid is too small for any GPU, where the input does not say how many SMs this one has."""
        return self.is_kernel and self.sm_coverage is None and 0 < (self.lookup.peek(m.GRID_SIZE) or 0) < FEWEST_SMS

    @cached_property
    def is_half_empty(self) -> bool | None:
        """Whether the grid leaves the SMs short of warps. A matrix kernel needs few; None where it may be one."""
        waves = self.lookup.peek(m.WAVES)
        if not self.is_kernel or not waves or waves >= HALF_EMPTY_WAVES or self.uses_tensor_cores:
            return False
        shows_tensor_use = self.mix.total > 0 or self.load("tensor") is not None
        if shows_tensor_use or (self.lookup.peek(m.BLOCK_SIZE) or 0) > _MAX_DOUBTFUL_BLOCK_SIZE:
            return True
        return None

    @cached_property
    def has_brief_blocks(self) -> bool:
        """Whether blocks finish about as fast as new ones can start."""
        if not self.duration_ns:
            return False
        waves, blocks = self.lookup.peek(m.WAVES), self.lookup.peek(m.GRID_SIZE)
        if blocks and blocks * self.timing.block_ns > _DISPATCH_BOUND_SHARE * self.duration_ns:
            return True
        return waves is not None and waves > 0 and self.duration_ns / math.ceil(waves) < _BRIEF_BLOCK_NS

    @cached_property
    def sm_balance(self) -> float:
        """The average SM's working time over the busiest SM's; 1 when nothing shows otherwise."""
        mean_cycles, busiest_cycles = self.lookup.peek(MEAN_SM_CYCLES), self.lookup.peek(BUSIEST_SM_CYCLES)
        active_percent = self.lookup.peek(m.SM_ACTIVE)
        balance = 1.0
        if mean_cycles and busiest_cycles:
            balance = mean_cycles / busiest_cycles
        elif active_percent and self.duration_ns and self.launch_share < 1:
            balance = active_percent / 100 / (1 - self.launch_share)
        return max(min(balance, self.sm_coverage or 1.0), _MIN_SM_BALANCE)

    @cached_property
    def tail_share(self) -> float:
        """The share of all the waves' slots that a partial last wave leaves empty; 0 for one wave or less."""
        waves = self.lookup.peek(m.WAVES) or 0
        return 1 - waves / math.ceil(waves) if waves > 1 else 0.0

    @cached_property
    def sm_idle_share(self) -> float:
        """The share of the time that the average SM waits for the busiest; 0 where the launch's start explains it."""
        idle_share = 1 - self.sm_balance
        # An estimate of the idle time is as good as a measurement where the last wave explains it.
        is_sure = self.lookup.peek(BUSIEST_SM_CYCLES) or idle_share <= self.tail_share
        allowance = _START_ALLOWANCE if is_sure else _ESTIMATED_START_ALLOWANCE
        return idle_share if idle_share >= _MIN_IDLE_SHARE + allowance * self.launch_share else 0.0

    @cached_property
    def finished_warp_share(self) -> float:
        """The share of its warps that an SM lacks, while it works, because they have already finished."""
        achieved, theoretical = self.lookup.peek(m.OCCUPANCY), self.lookup.peek(m.THEORETICAL_OCCUPANCY)
        waves = self.lookup.peek(m.WAVES)
        if not (achieved and theoretical and waves and self.duration_ns):
            return 0.0
        if self.uses_tensor_cores or self.has_brief_blocks:
            return 0.0
        usual = theoretical * min(waves, 1) * _USUAL_OCCUPANCY_REACHED
        return min(max(1 - achieved / usual, 0.0), _MAX_FINISHED_WARP_SHARE)

    @cached_property
    def stalls(self) -> StallShares | None:
        """What the warps waited for; None where the report does not say."""
        return stalls.read_stalls(self.lookup)

    @cached_property
    def mix(self) -> InstructionMix:
        """What the instructions are for."""
        return instruction_mix.read_mix(self.lookup)

    @cached_property
    def has_lines(self) -> bool:
        """Whether instructions can be traced to source lines."""
        return self.table.code_map.why_no_lines() is None

    @cached_property
    def global_accesses(self) -> list[GlobalAccess]:
        """The global loads and stores in the order of the code; none without counters by instruction."""
        return global_accesses.read_global_accesses(self.table) if self.lookup.peek(global_accesses.SECTORS) else []

    @cached_property
    def global_loads(self) -> list[GlobalAccess]:
        """The loads among `global_accesses`."""
        return [access for access in self.global_accesses if access.is_load]

    @cached_property
    def uses_tensor_cores(self) -> bool:
        """Whether the launch is seen to run matrix instructions."""
        if self.mix.has_opcodes:
            return self.mix.tensor_path != "none"
        tensor = self.utilization("tensor")
        busy, issued = self.lookup.peek(m.TENSOR_ACTIVE), self.lookup.peek(instruction_mix.MMA_SYNC_ISSUED)
        if 0 < tensor <= _TENSOR_NOISE and busy is not None and issued is not None:
            return busy > _MIN_CYCLES_PER_MMA * issued
        return tensor > _TENSOR_NOISE * (self.utilization("issue") or 1)

    @cached_property
    def shared_share_of_l1(self) -> float:
        """The share of the load on L1's data path that is shared memory's."""
        shared_percent, l1 = self.lookup.peek(SHARED_PATH_LOAD), self.sub_unit_loads.get("l1")
        return min(shared_percent / 100 / l1.share, 1.0) if shared_percent and l1 and l1.share else 0.0

    @cached_property
    def banks(self) -> bank_verdicts.BankVerdict:
        """Whether the shared-memory bank conflicts that ncu counts are real."""
        return bank_verdicts.bank_verdict(self.lookup.fork())
