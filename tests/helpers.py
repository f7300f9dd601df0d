"""What many tests share."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import doob_jax
from doob_jax import cli
from doob_jax.errors import UserError

ROOT = Path(__file__).parents[1]


def doob(*arguments):
    """Runs a command in this process."""
    cli.main([str(argument) for argument in arguments])


def python(program, *arguments, env=(), **options):
    """Starts a program in a new process, with its output as text in pipes."""
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **dict(env)},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )


def start_doob(*arguments, before="", **options):
    """Starts a command in a new process, after the statements in `before`."""
    return python(f"{before}\nfrom doob_jax.cli import main; main()", *arguments, **options)


def output_of(process):
    """Returns what a process prints, once it has succeeded."""
    printed, errors = process.communicate(timeout=500)
    assert process.returncode == 0, errors
    return printed


def listing(folder):
    """Returns a folder's files, but for its lock and records."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    names = (
        path.relative_to(folder).as_posix() for path in paths if path.parent.name != ".doob_jax"
    )
    return sorted(names)


def unavailable(reason):
    """Skips a test for want of a package or a download. With DOOB_TEST_STRICT it fails."""
    (pytest.fail if os.environ.get("DOOB_TEST_STRICT") else pytest.skip)(str(reason))


def shipped(name):
    """Returns a shipped model's predictor, whose encoders may have to be downloaded."""
    try:
        return doob_jax.load(name)
    except UserError as error:
        if "Could not download" not in str(error):
            raise
        unavailable(error)


def optional(name):
    """Returns a module of an extra."""
    if os.environ.get("DOOB_TEST_STRICT"):
        return importlib.import_module(name)
    return pytest.importorskip(name)
