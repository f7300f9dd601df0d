"""Programs that follow a released manual, or today's, keep working."""

import pkgutil
import re
from pathlib import Path

import pytest

from doob_jax import cli
from doob_jax.training.config import load_config
from tests.helpers import ROOT

RELEASED = Path(__file__).with_name("manual1.txt").read_text().splitlines()[1:]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "".join(path.read_text(encoding="utf-8") for path in PAGES).replace("\\\n", "")


def test_every_name_imports():
    names = {line for line in RELEASED if not line.startswith("doob ")}
    names.update(re.findall(r"\b(?:doob_jax|tfds_builders)(?:\.\w+)+", MANUAL))
    for module, members in re.findall(r"from (doob_jax[\w.]*) import ([\w, ]+)", MANUAL):
        names.update(f"{module}.{member.strip()}" for member in members.split(","))
    assert len(names) > 30 and all(pkgutil.resolve_name(name) for name in names)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_is_understood(command, monkeypatch):
    lines = {
        line for line in [*RELEASED, *MANUAL.splitlines()] if line.startswith(f"doob {command}")
    }
    parsed = []
    monkeypatch.setattr(f"doob_jax.cli.{command}.run", parsed.append)
    for line in lines:
        cli.main(line.split("#")[0].split()[1:])
    assert len(parsed) == len(lines) > 0
    for args in parsed if command == "train" else ():
        assert load_config(args.config, args.overrides).task
