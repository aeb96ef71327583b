"""Whether a kernel's arguments hold all of its pointers, so that it can touch only the buffers behind them."""

from __future__ import annotations

from warpsight.cubin.instruction import Instruction
from warpsight.kernel.attribution.table import InstructionTable

_POINTER_BYTES = 8
_BANKS_OF_VARIABLES = (3, 4)
"""Bank 3 has the `__constant__` variables, and bank 4 the addresses of the `__device__` ones."""
_CATEGORIES_THAT_PASS_POINTERS = ("integer", "move", "warp")
_GLOBAL_SPACES = ("global", "generic", "global to shared")


def uses_only_its_arguments(table: InstructionTable) -> bool:
    """Return whether no executed access to global memory can go through a pointer that was loaded from memory.

    The answer is False where the code is unknown, for a kernel that uses textures or local memory, and for one that
    takes 64-bit indices from memory, which look the same as pointers.
    """
    if table.why_undecoded or not table.executed:
        return False
    executed = {address: step for address, step in table.instructions.items() if table.executed.get(address)}
    if any(step.kind is None or step.kind.space in ("texture", "local") for step in executed.values()):
        return False
    predecessors = {address: code.before(address) for code in table.codes for address in code.instructions}
    loaded_after: dict[int, frozenset[str]] = {}
    """By an instruction's address, the registers that may hold a loaded pointer once it has run."""
    has_changed = True
    while has_changed:
        has_changed = False
        for address, instruction in executed.items():
            loaded = frozenset[str]().union(*(loaded_after.get(earlier, ()) for earlier in predecessors[address]))
            if _follows(instruction, loaded):
                return False
            loaded = _loaded_after(instruction, loaded)
            has_changed |= loaded != loaded_after.get(address)
            loaded_after[address] = loaded
    return True


def _follows(instruction: Instruction, loaded: frozenset[str]) -> bool:
    """Return whether an instruction may take a global address from one of the `loaded` registers."""
    assert instruction.kind is not None
    if instruction.kind.space not in _GLOBAL_SPACES:
        return False
    # The uniform registers of an address are not decoded, so any of them may be part of it.
    if any(register.startswith("UR") for register in loaded):
        return True
    has_data = instruction.kind.access in ("store", "atomic")
    address_registers = instruction.sources[:1] if has_data else instruction.sources
    return not loaded.isdisjoint(address_registers)


def _loaded_after(instruction: Instruction, loaded: frozenset[str]) -> frozenset[str]:
    """Return the registers that may hold a loaded pointer after an instruction, given those that may before it."""
    assert instruction.kind is not None
    constant = instruction.constant
    reads_variable = constant is not None and constant.bank in _BANKS_OF_VARIABLES
    if instruction.kind.access == "load":
        is_wide = (instruction.width or 0) >= _POINTER_BYTES
        may_give_pointer = reads_variable or (is_wide and constant is None)
    else:
        takes_pointer = reads_variable or not loaded.isdisjoint(instruction.sources)
        may_give_pointer = takes_pointer and instruction.category in _CATEGORIES_THAT_PASS_POINTERS
    if may_give_pointer:
        return loaded.union(instruction.destinations)
    return loaded if instruction.guard else loaded.difference(instruction.destinations)
