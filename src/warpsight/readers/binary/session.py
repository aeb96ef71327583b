"""Decoding the details of an ncu run, and the NVTX state at a launch."""

from __future__ import annotations

import re
from typing import Any

from warpsight.model import Session
from warpsight.readers.binary.schema import text

_PROCESS_SCOPE = 1


def decode_session(stored: Any) -> Session:
    properties = {text(pair.key): text(pair.value) for pair in (*stored.properties.items, *stored.versions)}
    for role, system in (("Host", stored.host), ("Target", stored.target)):
        properties[f"{role} name"] = text(system.name)
        properties[f"{role} system"] = " ".join(filter(None, map(text, (system.os, system.build, system.architecture))))
        properties[f"{role} processor"] = text(system.processor)
    properties.update({f"Device {device.id}": text(device.name) for device in stored.devices})
    properties["Working folder"] = text(stored.executable.folder)
    properties["Comments"] = text(stored.comments)
    ncu_command = text(stored.command)
    return Session(
        ncu_version=version_of(properties, "Nsight Compute"),
        cuda_version=version_of(properties, "CUDA"),
        created=stored.created or None,
        command=f"{text(stored.executable.path)} {text(stored.executable.arguments)}".strip() or None,
        ncu_command=ncu_command or None,
        clock_control=text(stored.settings.clock_control).lower() or option_of(ncu_command, "clock-control"),
        cache_control=option_of(ncu_command, "cache-control") or ("all" if ncu_command else None),
        replay_mode=text(stored.settings.replay_mode).lower() or option_of(ncu_command, "replay-mode"),
        properties={label: value for label, value in properties.items() if value},
    )


def version_of(properties: dict[str, str], product: str) -> str | None:
    values = (value for label, value in properties.items() if product in label)
    return next((found[0] for value in values if (found := re.search(r"\d+(\.\d+)+", value))), None)


def option_of(command: str, name: str) -> str | None:
    found = re.search(rf"--{name}[ =]+([\w-]+)", command)
    return found[1] if found else None


def decode_nvtx(state: Any, thread: int) -> tuple[str, ...]:
    """The ranges open on the launching thread, outermost first, then the start/end ranges."""
    stacks = [
        stack for one in state.threads if one.id == thread or state.scope == _PROCESS_SCOPE for stack in one.stacks
    ]
    prefixes = {domain.id: f"{text(domain.name)}@" for domain in state.domains if domain.id != state.default_domain}
    return tuple(
        prefixes.get(stack.domain, "") + text(one.name) for stack in (*stacks, *state.start_end) for one in stack.ranges
    )
