"""Noticing other processes on the GPU, against a stand-in for nvidia-smi."""

import os
import sys
from unittest.mock import MagicMock

import pytest

from warpsight.run.auto import gpu_load
from warpsight.run.injected.warpsight_injected.agent.settings import SettingsReader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in needs a shell")

FIRST, SECOND = "0a1b2c3d-0000-4000-8000-00000000000a", "0a1b2c3d-0000-4000-8000-00000000000b"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Installs an nvidia-smi that runs this shell code."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(gpu_load, "_SAMPLE_PERIOD_S", 0)

    def install(code):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\n{code}\n")
        program.chmod(0o755)

    return install


def test_each_gpu_has_its_load(nvidia_smi):
    nvidia_smi(f"echo 'GPU-{FIRST}, 97'; echo 'GPU-{SECOND}, 0'")
    assert gpu_load.other_gpu_loads() == {FIRST: 0.97, SECOND: 0}


def test_the_work_of_a_program_that_has_just_ended_does_not_count(nvidia_smi):
    nvidia_smi(
        f"""if [ -e "$0.asked" ]; then echo 'GPU-{FIRST}, 0'; else echo 'GPU-{FIRST}, 80'; fi; : > "$0.asked" """
    )
    assert gpu_load.other_gpu_loads() == {FIRST: 0}


@pytest.mark.parametrize("code", [f"echo 'GPU-{FIRST}, [N/A]'", "echo 'Failed to initialize NVML'; exit 9", "sleep 60"])
def test_a_load_that_is_not_told_is_unknown(nvidia_smi, monkeypatch, code):
    monkeypatch.setattr(gpu_load, "_ANSWER_LIMIT_S", 1)
    nvidia_smi(code)
    assert gpu_load.other_gpu_loads() == {}


@pytest.mark.parametrize(("own_uuid", "expected"), [(FIRST, 0.97), (SECOND, 0), ("another", None)])
def test_only_the_programs_own_gpu_counts(own_uuid, expected):
    torch = MagicMock()
    torch.cuda.device_count.return_value = 1
    torch.cuda.get_device_properties.return_value.uuid = own_uuid
    facts = SettingsReader(torch, {FIRST: 0.97, SECOND: 0}).read({})
    assert facts["other_gpu_load"] == expected
