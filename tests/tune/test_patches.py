"""Edits of the user's source: where they go, how they look, and that `git apply` takes them."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from warpsight.run import injected
from warpsight.run.injected.warpsight_injected.tuner.changes.triton_source import free_blocks
from warpsight.run.injected.warpsight_injected.tuner.messages import ChangeOffer, SourceEdit, SourceSite
from warpsight.run.tune.patches import UserSources

FUSED = {"action": "set_argument", "callee": "Adam", "name": "fused", "code": "True"}


def offer_of(*edits):
    return ChangeOffer("key", "change", "title", (), "instruction", (edits,))


@pytest.fixture
def edited(tmp_path):
    """Makes one edit at the line that holds `# here`, or with no site. Returns the new text, or None if it fits not."""

    def edit(source, **fields):
        source, path = textwrap.dedent(source), str(tmp_path.resolve() / "train.py")
        lines = source.splitlines()
        line = next((number for number, text in enumerate(lines, 1) if "# here" in text), None)
        Path(path).write_text(source.replace("  # here", ""))
        site = SourceSite(path, line, fields.pop("end", None)) if line else None
        patched = UserSources([path], str(tmp_path)).patched([offer_of(SourceEdit(site=site, **fields))])
        return patched[path].decode() if patched else None

    return edit


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Adam(p)  # here\n", "Adam(p, fused=True)\n"),
        ("Adam(p, fused=args.fused or None, lr=1)  # here\n", "Adam(p, fused=True, lr=1)\n"),
        ("Adam(p, **more)  # here\n", "Adam(p, fused=True, **more)\n"),
        ("Adam(p for p in ps)  # here\n", "Adam((p for p in ps), fused=True)\n"),
        ("Adam(  # here\n    p,\n    lr=1,  # tuned\n)\n", "Adam(\n    p,\n    lr=1,  # tuned\n    fused=True,\n)\n"),
        ("Adam(  # here\n    p,\n    lr=1\n)\n", "Adam(\n    p,\n    lr=1,\n    fused=True\n)\n"),
        ("Adam(p, lr=1,  # here\n     eps=2)\n", "Adam(p, lr=1,\n     eps=2, fused=True)\n"),
        ("a, b = Adam(p), Adam(q)  # here\n", None),
        ("Adam(p, **more)\n", None),
        ("Adam(p)\nAdam(q)\n", None),
        ("Adam(p  # here\n", None),
    ],
)
def test_an_argument_is_set_in_the_style_of_its_call(edited, before, after):
    assert edited(before, **FUSED) == after


def test_of_two_calls_on_a_line_the_one_that_ran_is_edited(edited):
    source = "é = Adam(p), Adam(q)  # here\n"
    assert edited(source, **FUSED, end=(1, len("é = Adam(p)".encode()))) == "é = Adam(p, fused=True), Adam(q)\n"


def test_an_argument_that_comes_through_a_dictionary_is_not_given_twice(edited):
    assert edited("Adam(p, **settings)  # here\n", **FUSED, old_value=".*") is None


def test_quotes_are_the_files_own(edited):
    fields = {"action": "set_argument", "callee": "generate", "name": "cache", "code": '"static"'}
    assert edited("m.generate('hi')\n", **fields) == "m.generate('hi', cache='static')\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a()\n\n# the end\nempty()  # here\nb()\n", "a()\n\n# the end\nb()\n"),
        ("for x in y:\n    a()\n    if step % 2:\n        empty()  # here\n", "for x in y:\n    a()\n"),
        ("a()\nif torch.cuda.is_available(): empty()  # here\n", "a()\n"),
        ("if save():\n    empty()  # here\n", "if save():\n    pass\n"),
        ("if x:\n    empty()  # here\nelse:\n    b()\n", "if x:\n    pass\nelse:\n    b()\n"),
        ("if x:\n    a()\nelif y:\n    empty()  # here\n", "if x:\n    a()\nelif y:\n    pass\n"),
        ("empty(); collect()  # here\n", "collect()\n"),
        ("x = empty()  # here\n", None),
    ],
)
def test_a_call_is_removed(edited, before, after):
    assert edited(before, action="remove_call", callee="empty") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("with detect():\n    a()\n    b()\n", "a()\nb()\n"),
        ("with detect(), autocast():\n    a()\n", "with autocast():\n    a()\n"),
        ("with autocast(), detect():\n    a()\n", "with autocast():\n    a()\n"),
    ],
)
def test_a_context_manager_is_removed(edited, before, after):
    assert edited(before, action="unwrap_block", callee="detect") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "m = 1\n\n# train\nfor e in es:\n\tfor b in bs:\n\t\tm(b)  # here\n",
            "m = 1\n\nm.go()\n# train\nfor e in es:\n\tfor b in bs:\n\t\tm(b)\n",
        ),
        (
            "for fold in folds:\n  m, o = make()\n  while True:\n    m()  # here\n",
            "for fold in folds:\n  m, o = make()\n  m.go()\n  while True:\n    m()\n",
        ),
        ("def f(m):\n    Trainer(m).train()  # here\n", "def f(m):\n    m.go()\n    Trainer(m).train()\n"),
    ],
)
def test_a_line_goes_before_the_loop_and_after_its_object_is_made(edited, before, after):
    assert edited(before, action="add_line", name="m", code="m.go()") == after


def test_a_statement_is_wrapped_and_torch_is_imported_if_need_be(edited):
    before = '"""Doc."""\nimport os\nimport torch.nn as nn\n\ndef f():\n  return m(  # here\n    x)\n'
    after = (
        '"""Doc."""\nimport os\nimport torch.nn as nn\nimport torch\n\ndef f():\n  with torch.no():\n    return m(\n'
    )
    assert edited(before, action="wrap_statement", code="torch.no()") == after + "      x)\n"
    assert edited("run(lambda: m(x))  # here\n", action="wrap_statement", callee="m", code="torch.no()") is None


def test_an_upload_is_pinned_and_a_checkpoint_is_called_through(edited):
    assert edited("x = b[0].to(d)  # here\n", action="pin_receiver", callee=r"\.to") == "x = b[0].pin_memory().to(d)\n"
    source = "y = checkpoint(lambda v: v, x, debug=True)  # here\n"
    assert edited(source, action="call_first_argument", callee="checkpoint", name="debug") == "y = (lambda v: v)(x)\n"


@pytest.mark.parametrize(
    "content",
    [
        b"import a\r\nAdam(p)\r\nb()\r\n",
        b"\xef\xbb\xbfAdam(p)\n",
        b"# coding: latin-1\n# caf\xe9\nAdam(p)",
        b"x = 1\n\x0c\nAdam(p)\n",
    ],
)
def test_git_takes_the_patch_in_a_subfolder_and_no_other_byte_changes(tmp_path, content):
    subprocess.run(["git", "init", "-q", str(tmp_path)], check=True)
    folder = tmp_path.resolve() / "project"
    path = folder / "my code" / "träin.py"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    sources = UserSources([str(path)], str(folder))
    diff = sources.diff({}, sources.patched([offer_of(SourceEdit(**FUSED))]))
    assert path.read_bytes() == content
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=folder, check=True)
    assert path.read_bytes() == content.replace(b"Adam(p)", b"Adam(p, fused=True)")


def test_a_file_outside_the_working_folder_is_not_patched(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "train.py").write_text("Adam(p)\n")
    sources = UserSources([str(tmp_path / "train.py")], str(tmp_path / "work"))
    assert sources.place(offer_of(SourceEdit(**FUSED))) == []


def test_patched_copies_run_under_their_own_paths_also_in_a_spawned_process(tmp_path):
    script = textwrap.dedent("""
        import inspect, multiprocessing, os, helper
        def word(): return "old"
        def tell(): print(word(), helper.WORD, os.path.basename(__file__), flush=True)
        if __name__ == "__main__":
            tell()
            child = multiprocessing.get_context("spawn").Process(target=tell)
            child.start(); child.join()
            print(inspect.getsource(word).split()[-1])
            raise SystemExit(7)
    """)
    copies = {}
    for name, text in (("main.py", script), ("helper.py", 'WORD = "old"\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / f"{name}.copy").write_text(text.replace("old", "new"))
        copies[os.path.realpath(tmp_path / name)] = str(tmp_path / f"{name}.copy")
    environment = {**os.environ, "PYTHONPATH": injected.FOLDER, "WARPSIGHT_PATCHED": json.dumps(copies)}
    run = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines()) == (7, ["new new main.py", "new new main.py", '"new"'])
    assert not (tmp_path / "__pycache__").exists()


TILED = "offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK); tl.load(X + offsets, mask=offsets < n)"
LOOP = "for start in range(0, n, BLOCK): tl.load(X + start + tl.arange(0, BLOCK))"
WHOLE_ROW = "tl.load(X + tl.program_id(0) * n + tl.arange(0, BLOCK), mask=tl.arange(0, BLOCK) < n)"


@pytest.mark.parametrize(
    ("body", "grid", "size", "expected"),
    [
        (TILED, lambda meta: (1000 // meta["BLOCK"],), "64", [("BLOCK", True)]),
        (TILED, lambda meta: (16,), "64", []),
        (TILED, (16,), "64", []),
        (LOOP, (16,), "64", [("BLOCK", False)]),
        (LOOP, (16,), "next_power_of_2(n)", []),
        (WHOLE_ROW, (16,), "64", []),
    ],
)
def test_only_a_block_size_that_no_other_shape_depends_on_is_free(tmp_path, body, grid, size, expected):
    path = tmp_path / "kernels.py"
    launch = f"def launch(x, n):\n    size = {size}\n    kernel[grid](x, n, BLOCK=size)\n"
    path.write_text(f'def kernel(X, n, BLOCK: "tl.constexpr"):\n    {body}\n{launch}')
    specification = importlib.util.spec_from_file_location("kernels", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    assert free_blocks(module.kernel, grid, {"n": 1000, "BLOCK": 64}, SourceSite(str(path), 5)) == expected
