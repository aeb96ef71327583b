"""The Agent Skill: its installation, and every command in it."""

import re
import shlex
import shutil
import sys

import pytest
from support import DEMO

from warpsight.skill import skill_text

COMMANDS = [line for block in re.findall(r"```sh\n(.*?)```", skill_text(), re.DOTALL) for line in block.splitlines()]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_in_it_runs(cli, request, tmp_path, monkeypatch, command):
    program, *arguments = shlex.split(command)
    assert program == "warpsight"
    monkeypatch.chdir(tmp_path)
    for name in ("report", "before", "after"):
        shutil.copy(DEMO, f"{name}.ncu-rep")
    if arguments[0] in ("run", "doctor"):
        request.getfixturevalue("bench").program("launch('naive'); launch('tiled')", "script.py")
        arguments = [sys.executable if word == "python" else word for word in arguments]
    outcome = cli(*arguments)
    assert outcome.status == 0, outcome.err
    assert outcome.out.strip()
    assert "warning" not in outcome.err


def test_it_has_front_matter_and_keeps_its_order():
    text = skill_text()
    assert re.match(r"---\nname: warpsight\ndescription: [^\n]{100,1024}\n---\n", text)
    steps = [
        "warpsight run",
        "Overview",
        "Speed of light",
        "Compute and memory",
        "Occupancy",
        "On demand",
        "side by side",
    ]
    positions = [text.index(step) for step in steps]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ([], "project/.claude/skills"),
        (["--user", "--agent", "codex"], "home/.agents/skills"),
        (["--dir", "a/b"], "project/a/b"),
    ],
)
def test_where_it_is_installed(cli, tmp_path, monkeypatch, options, folder):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert cli("skill", *options).status == 0
    assert (tmp_path / folder / "warpsight" / "SKILL.md").read_text(encoding="utf-8") == cli("skill", "print").out
    assert "up to date" in cli("skill", "install", *options).err


def test_an_edited_copy_is_kept_unless_forced(cli, tmp_path):
    path = tmp_path / "warpsight" / "SKILL.md"
    path.parent.mkdir()
    path.write_text("mine")
    assert (cli("skill", "--dir", tmp_path).status, path.read_text()) == (2, "mine")
    assert cli("skill", "--dir", tmp_path, "--force").status == 0
    assert path.read_text(encoding="utf-8") == skill_text()


def test_a_folder_that_is_a_file(cli, tmp_path):
    (tmp_path / "file").touch()
    outcome = cli("skill", "--dir", tmp_path / "file")
    assert outcome.status == 2
    assert "Cannot install" in outcome.err
