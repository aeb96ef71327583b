"""What differs between chips and cannot be read from a report. A new chip is one row here."""

from __future__ import annotations

from typing import NamedTuple

from warpsight.model import Device

WARP_SIZE = 32


class Chip(NamedTuple):
    """Rates are dense FLOP per SM and clock, from NVIDIA's architecture white papers; a fused multiply-add is two."""

    family: str
    fp32: int
    fp64: int
    tensor_fp16: int = 0
    tensor_tf32: int = 0
    """GeForce boards run TF32, and FP16 with FP32 accumulation, at half the rate given here."""
    newest_mma: str = "mma.sync"


_CHIPS = {
    (6, 0): Chip("Pascal", 128, 64),
    (6, 1): Chip("Pascal", 256, 8),
    (7, 0): Chip("Volta", 128, 64, 1024),
    (7, 2): Chip("Volta", 128, 4, 1024),
    (7, 5): Chip("Turing", 128, 4, 1024),
    (8, 0): Chip("Ampere", 128, 64, 2048, 1024),
    (8, 6): Chip("Ampere", 256, 4, 1024, 512),
    (8, 7): Chip("Ampere", 256, 4, 2048, 1024),
    (8, 9): Chip("Ada", 256, 4, 1024, 512),
    (9, 0): Chip("Hopper", 256, 128, 4096, 2048, "wgmma"),
    (10, 0): Chip("Blackwell", 256, 128, 8192, 4096, "tcgen05"),
    (10, 3): Chip("Blackwell", 256, 4, 8192, 4096, "tcgen05"),
    (12, 0): Chip("Blackwell", 256, 4, 1024, 512),
    (12, 1): Chip("Blackwell", 256, 4, 1024, 512),
}


def chip_of(device: Device) -> Chip | None:
    """None for a chip that is not known here, or an input that does not name one."""
    chip = _CHIPS.get(device.compute_capability or (0, 0))
    if chip and "GTX" in (device.name or ""):  # Turing's GTX 16 series has no tensor cores
        return chip._replace(tensor_fp16=0)
    if chip and "GeForce" in (device.name or ""):
        return chip._replace(tensor_tf32=chip.tensor_tf32 // 2)
    return chip
