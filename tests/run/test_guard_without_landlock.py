"""Without Landlock, the preloaded library starts no program whose writes it would not see."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from warpsight.run.guard import FileGuard, launcher
from warpsight.support.child import Child, time_limit

TRUNCATE = '#include <stdio.h>\nint main(void) { return !fopen("last.pt", "w"); }\n'
GO_NOTE = r"""__asm__(".section .note.go.buildid, \"a\", @note; .balign 4; .long 4, 0, 4; .ascii \"Go\"; .short 0");"""
STARTS = {
    "subprocess": "subprocess.run(['tool'])",
    "an empty environment": "subprocess.run(['/bin/sh', '-c', shutil.which('tool')], env={})",
    "a shell": "os.system('tool')",
    "execvp": "subprocess.run(['env', 'tool'])",
    "posix_spawnp": "os.posix_spawnp('tool', ['tool'], os.environ); os.wait()",
    "execle": "import ctypes; ctypes.CDLL(None).execle(shutil.which('tool').encode(), b'tool', None, None)",
    "fexecve": "os.execve(os.open(shutil.which('tool'), os.O_RDONLY), ['tool'], {})",
    "a script's interpreter": "subprocess.run(['uses_tool'])",
}


@pytest.fixture
def checkpoint(monkeypatch):
    """A file that must survive, in a working folder in shared memory, which Landlock does not cover."""
    with tempfile.TemporaryDirectory(dir=launcher.SHARED_MEMORY) as folder, monkeypatch.context() as patches:
        patches.chdir(folder)
        Path("last.pt").write_text("weights")
        yield
        assert Path("last.pt").read_text() == "weights"


@pytest.fixture
def guarded(checkpoint, tmp_path, monkeypatch):
    """Builds `tool`, which truncates last.pt, runs Python code under the library, and gives its output."""
    monkeypatch.setenv("WARPSIGHT_GUARD", "preload")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "uses_tool").write_text(f"#!{tmp_path}/tool\n")
    (tmp_path / "uses_tool").chmod(0o700)

    def run(code, flags=("-static",), source=TRUNCATE):
        (tmp_path / "tool.c").write_text(source)
        if subprocess.run(["cc", *flags, "-o", "tool", "tool.c"], cwd=tmp_path, check=False).returncode:
            pytest.skip("needs a static C library")
        command = [sys.executable, "-c", f"import os, shutil, subprocess; {code}"]
        with FileGuard() as guard, Child(command, guard=guard) as child:
            return child.wait(time_limit(60)).output_tail

    return run


@pytest.mark.parametrize("start", STARTS)
def test_a_static_child_is_not_started(guarded, start):
    output = guarded(STARTS[start])
    assert "was not started" in output and "--allow-writes" in output


def test_a_child_written_in_go_is_not_started(guarded):
    assert "tool was not started" in guarded("os.system('tool')", flags=(), source=TRUNCATE + GO_NOTE)


@pytest.mark.parametrize("start", ["execle", "fexecve"])
def test_a_child_that_is_given_no_environment_stays_guarded(guarded, start):
    announcing = TRUNCATE.replace("return", 'puts("started"); return')
    assert guarded(STARTS[start], flags=(), source=announcing).strip() == "started"


def test_a_dynamic_child_and_the_c_librarys_own_tools_run(guarded):
    output = guarded("print(os.system('tool && ldd /bin/sh >/dev/null && /sbin/ldconfig -p >/dev/null'))", flags=())
    assert output.strip() == "0"
