"""The profiled process of `ncu_run`."""

from __future__ import annotations

from warpsight.collect import driver
from warpsight.collect.calls import home, unpack
from warpsight.collect.region import muted


def main(job: str, mode: str) -> int:
    """Make the call. `mode` says what is profiled: the `whole` process, all `after_setup`, or what is `marked`."""
    blame = "The function could not be rebuilt in the profiled process:"
    try:
        if mode == "after_setup":
            driver.set_profiling(False)
        with muted():
            func, args, kwargs = unpack.read_job(job)
        if mode == "after_setup":
            driver.set_profiling(True)
        blame = f"{home.name_of(func)} itself raised"
        func(*args, **kwargs)
        if fault := driver.fault():
            raise RuntimeError(f"a kernel failed with {fault}")
    except Exception as error:
        with open(job + ".error", "w", encoding="utf-8") as file:
            file.write(f"{blame} {unpack.describe(error).rstrip('.')}.")
        return 1
    return 0
