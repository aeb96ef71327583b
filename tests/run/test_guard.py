"""The file guard: under each mechanism a program sees its own writes, and the user's files stay as they are."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from warpsight import ProfilingError, UsageError
from warpsight.run.c_compiler import shared_library
from warpsight.run.guard import FileGuard, describe_dropped, file_guard, launcher
from warpsight.support.child import Child, time_limit

NATIVE = ("overlay", "preload")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with files that must survive. The fixture fails if any has changed afterwards."""
    folder = tmp_path / "project"
    (folder / "ckpt-1" / "shards").mkdir(parents=True)
    (folder / "empty").mkdir()
    for name in ("last.pt", "log.csv", "ckpt-1/meta.json", "ckpt-1/shards/0.bin", "../outside.txt"):
        (folder / name).write_text(f"old {name}")
    (folder / "best.pt").symlink_to("last.pt")
    (folder / "elsewhere").symlink_to(tmp_path)
    monkeypatch.chdir(folder)
    before = snapshot(tmp_path)
    yield folder
    assert snapshot(tmp_path) == before


def snapshot(top):
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.read_bytes() if path.is_file() else None)
        for parent, folders, files in os.walk(top)
        for path in (Path(parent, name) for name in folders + files)
    }


def use(mechanism, monkeypatch):
    monkeypatch.setenv("WARPSIGHT_GUARD", mechanism)
    try:
        file_guard.choose_mechanism()
    except UsageError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["overlay", "preload", "python"])
def mechanism(request, monkeypatch):
    use(request.param, monkeypatch)
    return request.param


@pytest.fixture(params=NATIVE)
def native_mechanism(request, monkeypatch):
    use(request.param, monkeypatch)


def run(command, guard):
    with Child(command, guard=guard) as child:
        return child.wait(time_limit(240))


def python(source):
    return [sys.executable, "-c", textwrap.dedent(source)]


def succeeds(command):
    """Run a command under a guard, and return the names of the files that it changed."""
    with FileGuard() as guard:
        ending = run(command, guard)
        assert ending.status == 0, ending.output_tail
        return [os.path.relpath(path) for path in guard.changed_paths()]


def test_python_sees_its_own_writes(project, mechanism):
    changed = succeeds(
        python("""
        import os, pathlib
        with open("best.pt", "w") as file:
            file.write("new")
            assert file.name == "best.pt"
        assert open("last.pt").read() == "new" and os.path.islink("best.pt") and not os.path.islink("log.csv")
        with open("log.csv", "a") as file: file.write(", row")
        assert pathlib.Path("log.csv").read_text() == "old log.csv, row"
        with open("ckpt-1/meta.json", "r+") as file: file.write("OLD")
        os.truncate("ckpt-1/meta.json", 5)
        assert open("ckpt-1/../ckpt-1/meta.json").read() == "OLD c"
        pathlib.Path("elsewhere/outside.txt").write_text("x")
        assert open("../outside.txt").read() == "x"
        os.chmod("ckpt-1/shards/0.bin", 0o600)
        """)
    )
    assert changed == ["ckpt-1/meta.json", "ckpt-1/shards/0.bin", "last.pt", "log.csv", "../outside.txt"]


def test_checkpoints_can_be_rotated(project, mechanism):
    changed = succeeds(
        python("""
        import glob, os, shutil, tempfile
        os.rename("ckpt-1", "ckpt-old")
        shutil.copytree("ckpt-old", "staging")
        open("staging/shards/1.bin", "w").close()
        os.replace("staging", "ckpt-1")
        shutil.rmtree("ckpt-old")
        assert sorted(glob.glob("ckpt*/shards/*")) == ["ckpt-1/shards/0.bin", "ckpt-1/shards/1.bin"]
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as draft: draft.write("new")
        os.replace(draft.name, "last.pt")
        os.remove("log.csv"); os.rmdir("empty")
        assert sorted(os.listdir()) == ["best.pt", "ckpt-1", "elsewhere", "last.pt"]
        assert open("best.pt").read() == "new"
        os.makedirs("runs/a", exist_ok=True); os.chdir("runs/a")
        open("../../last.pt", "a").write("er")
        assert open("../../best.pt").read() == "newer"
        """)
    )
    assert {"last.pt", "log.csv", "ckpt-1/shards/1.bin"} <= set(changed)


def test_errors_are_those_of_the_real_files(project, mechanism):
    succeeds(
        python("""
        import os
        for call, error in [
            (lambda: os.rmdir("ckpt-1"), OSError), (lambda: os.mkdir("empty"), FileExistsError),
            (lambda: open("last.pt", "x"), FileExistsError), (lambda: os.remove("gone"), FileNotFoundError),
            (lambda: open("gone/file", "w"), FileNotFoundError), (lambda: open("empty", "w"), IsADirectoryError),
        ]:
            try: call()
            except error: continue
            raise SystemExit(f"no {error}")
        """)
    )


def test_a_job_that_enters_its_new_output_folder_sees_real_paths(project, mechanism):
    succeeds(
        python("""
        import os
        start = os.getcwd()
        os.makedirs("outputs/today"); os.chdir("outputs/today")
        assert os.getcwd() == start + "/outputs/today"
        assert open(os.path.abspath("../../../outside.txt")).read() == "old ../outside.txt"
        try: open("missing")
        except FileNotFoundError as error: assert error.filename == "missing"
        """)
    )


def test_ranks_that_open_one_log_together_lose_no_line(project, mechanism):
    succeeds(
        python("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(4)
        def log():
            for name in ("log.csv", "last.pt", "ckpt-1/meta.json"):
                barrier.wait()
                with open(name, "a") as file: file.write("+")
        ranks = [context.Process(target=log) for _ in range(4)]
        for rank in ranks: rank.start()
        for rank in ranks: rank.join()
        assert [open(name).read().count("+") for name in ("log.csv", "last.pt", "ckpt-1/meta.json")] == [4, 4, 4]
        """)
    )


def test_folders_and_links_are_not_taken_for_files(project, mechanism):
    succeeds(
        python("""
        import os
        os.makedirs("staging/shards")
        for call in (lambda: os.remove("empty"), lambda: os.replace("log.csv", "empty"),
                     lambda: os.replace("staging", "ckpt-1")):
            try: call()
            except OSError: continue
            raise SystemExit("no error")
        os.replace("staging", "empty")
        assert os.listdir("empty") == ["shards"]
        written = os.stat("last.pt").st_mtime_ns
        os.utime("best.pt", (1, 1), follow_symlinks=False); os.chmod("last.pt", 0o600)
        assert os.stat("last.pt").st_mtime_ns == written
        """)
    )


def test_a_module_that_the_program_wrote_imports_and_file_functions_pickle(project, mechanism):
    succeeds(
        python("""
        import os, pickle
        open("generated.py", "w").write("SIZE = 4")
        from generated import SIZE
        assert pickle.loads(pickle.dumps([open, os.remove, os.listdir])) == [open, os.remove, os.listdir]
        """)
    )


def test_the_c_librarys_rarer_calls(project, native_mechanism):
    succeeds(
        python("""
        import ctypes, os, subprocess
        descriptor = os.open("last.pt", os.O_RDONLY)
        os.fchmod(descriptor, 0o600); os.utime(descriptor, (1, 1))
        assert os.stat("last.pt").st_mtime == 1
        redirection = (os.POSIX_SPAWN_OPEN, 1, "log.csv", os.O_WRONLY | os.O_TRUNC, 0)
        os.waitpid(os.posix_spawnp("echo", ["echo", "new"], os.environ, file_actions=[redirection]), 0)
        assert open("log.csv").read() == "new\\n"
        subprocess.run(["cp", "-a", "ckpt-1", "ckpt-2"], check=True)
        libc, matches = ctypes.CDLL(None), (ctypes.c_size_t * 32)()
        assert libc.glob(b"ckpt-*/*.json", 0, None, matches) == 0 and matches[0] == 2
        open("made.sh", "w").write('#!/bin/sh\\ntest "$1" = word'); os.chmod("made.sh", 0o700)
        libc.execl(b"./made.sh", b"made.sh", b"word", None)
        raise SystemExit("execl failed")
        """)
    )


def test_pythons_wrappers_are_refused_where_landlock_leaves_the_working_folder_open(monkeypatch):
    monkeypatch.setenv("WARPSIGHT_GUARD", "python")
    monkeypatch.setattr(launcher, "SHARED_MEMORY", os.path.realpath(os.curdir))
    with pytest.raises(UsageError, match="working folder outside"):
        file_guard.choose_mechanism()


def test_pytorch_saves_and_loads_in_workers(project, mechanism):
    pytest.importorskip("torch")
    pytest.importorskip("safetensors")
    changed = succeeds(
        python("""
        import torch, safetensors.torch
        for batch in torch.utils.data.DataLoader(torch.ones(4, 2), batch_size=4, num_workers=1):
            torch.save({"w": batch}, "last.pt")
            safetensors.torch.save_file({"w": batch}, "ckpt-1/shards/0.bin")
        assert torch.load("last.pt")["w"].sum() == safetensors.torch.load_file("ckpt-1/shards/0.bin")["w"].sum() == 8
        """)
    )
    assert changed == ["ckpt-1/shards/0.bin", "last.pt"]


def test_native_tools_and_libraries(project, native_mechanism):
    script = """
        echo new > last.pt; echo row >> log.csv; sed -i s/old/new/ ckpt-1/meta.json; grep -q new ckpt-1/meta.json
        cp -r ckpt-1 ckpt-2; rm -r ckpt-1; mv ckpt-2 ckpt-1; test -f ckpt-1/shards/0.bin; ln -sf log.csv best.pt
        env -i /bin/sh -c 'echo cleared > ../outside.txt'; grep -q cleared ../outside.txt
        printf '#!/bin/sh\\nrm last.pt' > made.sh; chmod +x made.sh; ./made.sh; test ! -e last.pt
    """
    assert "last.pt" in succeeds(["sh", "-ec", script])
    database = (
        "import sqlite3; sqlite3.connect('runs.db').executescript('create table t (a); insert into t values (1)')"
    )
    assert succeeds(python(database)) == ["runs.db"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_program_builds_and_loads_its_own_code(project, native_mechanism):
    source = """
        import ctypes, subprocess
        open("a.c", "w").write('#include <stdio.h>\\nint save() { return fclose(fopen("last.pt", "w")); }')
        subprocess.run(["cc", "-shared", "-fPIC", "-o", "a.so", "a.c"], check=True)
        assert ctypes.CDLL("./a.so").save() == 0 and open("last.pt").read() == ""
    """
    assert succeeds(python(source)) == ["a.c", "a.so", "last.pt"]


@pytest.mark.skipif(not launcher.landlock_version(), reason="needs Landlock")
@pytest.mark.parametrize("name", ["preload", "python"])
def test_a_write_that_slips_past_is_refused(project, monkeypatch, name):
    use(name, monkeypatch)
    source = """
        import ctypes, errno, os
        openat2, how = 437, (ctypes.c_uint64 * 3)(os.O_WRONLY)
        assert ctypes.CDLL(None, use_errno=True).syscall(openat2, -100, b"last.pt", how, ctypes.c_size_t(24)) < 0
        assert ctypes.get_errno() == errno.EACCES
    """
    assert succeeds(python(source)) == []


def test_system_calls_by_number_see_the_programs_own_files(project, monkeypatch):
    """Boost asks for a file's status in this way, and nsys does not start if it cannot see the folder that it made."""
    use("preload", monkeypatch)
    openat, renameat2, statx = {"x86_64": (257, 316, 332), "aarch64": (56, 276, 291)}[os.uname().machine]
    source = f"""
        import ctypes, os
        syscall, here = ctypes.CDLL(None).syscall, -100
        assert syscall({openat}, here, b"draft", os.O_WRONLY | os.O_CREAT, 0o600) > 0
        assert syscall({statx}, here, b"draft", 0, 0, ctypes.create_string_buffer(256)) == 0
        assert syscall({renameat2}, here, b"draft", here, b"last.pt", 0) == 0 and not os.path.getsize("last.pt")
    """
    assert succeeds(python(source)) == ["last.pt"]


def test_files_in_shared_memory_survive_too(mechanism):
    path = Path(f"/dev/shm/dataset-{os.getpid()}")
    path.write_text("old")
    try:
        succeeds(python(f"open('{path}', 'w').write('new'); assert open('{path}').read() == 'new'"))
        assert path.read_text() == "old"
    finally:
        path.unlink()


def test_caches_are_written_and_trackers_are_off(tmp_path, monkeypatch, mechanism):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))  # which holds the project, and so stays guarded
    monkeypatch.setenv("WANDB_MODE", "online")
    source = "import os; open('../triton/kernel', 'w').write(os.environ['WANDB_MODE']); open('result', 'w').close()"
    assert succeeds(python(source)) == ["result"]
    assert (tmp_path / "triton" / "kernel").read_text() == "disabled" and not os.listdir()


def test_what_was_written_can_be_read_and_kept(project, mechanism, tmp_path_factory):
    kept = tmp_path_factory.mktemp("kept") / "files"
    with FileGuard() as guard:
        run(python("import os; open('last.pt', 'w').write('new'); os.remove('log.csv')"), guard)
        assert Path(guard.written_copy("best.pt")).read_text() == "new"
        assert guard.written_copy("log.csv") is None and guard.written_copy("ckpt-1/meta.json") is None
        assert "last.pt and log.csv" in describe_dropped(guard.changed_paths())
        guard.keep_written_files(str(kept))
    assert os.listdir(kept) == ["last.pt"] and not os.path.exists(guard.exchange_folder)


def test_the_set_up_is_not_timed_and_a_missing_program_is_named(mechanism):
    def quickest(allow_writes):
        times = []
        for _ in range(5):
            with FileGuard(allow_writes=allow_writes) as guard:
                times.append(run(["true"], guard).elapsed_ns)
        return min(times)

    assert quickest(allow_writes=False) < quickest(allow_writes=True) + 30e6
    with FileGuard() as guard, pytest.raises(ProfilingError, match="Cannot start /no/such: No such file"):
        run(["/no/such"], guard)


def test_with_no_mechanism_it_refuses_and_names_the_flag(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("CC", "false")
    monkeypatch.setattr(launcher, "landlock_version", lambda: 0)
    with pytest.raises(UsageError, match=r"not started.*--allow-writes"), FileGuard():
        pass
    with FileGuard(allow_writes=True) as guard:
        assert run(["true"], guard).status == 0


def test_a_static_program_is_refused_where_only_the_library_guards(tmp_path, monkeypatch):
    use("preload", monkeypatch)
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    if subprocess.run(["cc", "-static", "-o", tmp_path / "a", tmp_path / "a.c"], check=False).returncode:
        pytest.skip("needs a static C library")
    monkeypatch.setattr(launcher, "landlock_version", lambda: 0)
    with FileGuard() as guard, pytest.raises(UsageError, match="linked statically"):
        run([str(tmp_path / "a")], guard)


def test_the_library_stays_last_among_those_that_a_launcher_preloads(monkeypatch):
    use("preload", monkeypatch)
    with FileGuard() as guard:
        ending = run(["sh", "-c", "LD_PRELOAD=$LD_PRELOAD:libm.so.6 printenv LD_PRELOAD"], guard)
    first, last = ending.output_tail.strip().split(":")
    assert first == "libm.so.6" and last.endswith("warpsight.so")


def test_the_compilers_temporary_files_lie_beside_the_library(tmp_path, monkeypatch):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\ntouch "$TMPDIR/warpsight.so" "$TMPDIR/left.s"')
    compiler.chmod(0o700)
    monkeypatch.setenv("CC", str(compiler))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert Path(shared_library(("a.c",))).with_name("left.s").exists()
