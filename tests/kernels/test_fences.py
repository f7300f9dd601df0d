"""The CPU kernels and the caches of compiled code are never the reason for a crash."""

import os
import re

import jax
import numpy as np
import pytest

from doob_jax import kernels
from doob_jax.kernels import switch
from tests.helpers import output_of, python

pytestmark = pytest.mark.skipif(
    not kernels.uses_cpu_kernels(), reason="the kernels do not run here"
)

PRELUDE = """
import pickle, sys
import jax, numpy as np
from jax.experimental import serialize_executable
from doob_jax import kernels
x, kernel = np.ones((1, 6, 6, 2), np.float32), np.ones((3, 3, 2, 4), np.float32)
"""
SAVE = """
program = jax.jit(jax.grad(lambda k: kernels.max_pool(kernels.convolve(x, k)).sum()))
with open(sys.argv[1], "wb") as file:
    pickle.dump(serialize_executable.serialize(program.lower(kernel).compile()), file)
print(program(kernel).sum())
"""
LOAD = """
def run():
    with open(sys.argv[1], "rb") as file:
        return serialize_executable.deserialize_and_load(*pickle.load(file))(kernel).sum()

jax.jit(lambda x: kernels.batch_norm(x, kernels.Epilogue(*x[0, 0, :2]), None, None))(x)
try:
    run()
except jax.errors.JaxRuntimeError:
    print("refused")
kernels.load_cpu_kernels()
print(run())
"""
CACHED = """
import jax, numpy as np
from doob_jax.compilation import enable_compilation_cache
from doob_jax.evaluation.matching.assignment import _push
enable_compilation_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event: event.endswith("cache_hits") and print("jax"))
_push(heap := np.int64([7, 0]), 1, 3)
assert heap.tolist() == [3, 7] and jax.jit(lambda x: 2 * x)(np.float32(3)) == 6
print("numba" * len(_push.stats.cache_hits))
"""


def test_a_serialised_program_runs_in_a_new_process_or_is_refused(tmp_path):
    expected = output_of(python(PRELUDE + SAVE, tmp_path / "program"))
    assert output_of(python(PRELUDE + LOAD, tmp_path / "program")) == f"refused\n{expected}"


@pytest.mark.parametrize(
    "change",
    [
        ("API_MAJOR 0", "API_MAJOR 1"),
        ("XLA_FFI_Rets rets;", "void* more; XLA_FFI_Rets rets;"),
        ("void** args;", "void** args; int more;"),
        ("(XLA_FFI_Stream_Get);", "(XLA_FFI_Stream_Get); _XLA_FFI_API_STRUCT_FIELD(XLA_FFI_More);"),
    ],
)
def test_another_interface_is_unknown(change):
    from doob_jax.kernels.cpu import interface

    header = interface.read_header()
    assert interface.known_version(re.sub(r"API_MINOR \d+", "API_MINOR 99", header)) == 99 << 32
    with pytest.raises(NotImplementedError):
        interface.known_version(header.replace(*change))


@pytest.mark.parametrize("fault", ["another version at run time", "a wrong result"])
def test_a_failed_self_check_leaves_the_work_to_xla(fault, monkeypatch, caplog):
    from doob_jax.kernels.cpu import entry, ffi

    if fault == "a wrong result":
        monkeypatch.setattr(entry, "max_pool", lambda x: x[:, ::2, ::2])
    else:
        ffi._table[ffi.TABLE_VERSION] += 1 << 32
    switch._checked_kernels.cache_clear()
    try:
        assert jax.jit(kernels.max_pool)(np.ones((1, 3, 3, 1), np.float32)).sum() == 4
        assert not kernels.uses_cpu_kernels() and "Using XLA's slower operations" in caplog.text
    finally:
        ffi._table[ffi.TABLE_VERSION] = ffi.VERSION
        switch._checked_kernels.cache_clear()


def test_load_leaves_jaxs_settings_alone_and_needs_no_cache_folder():
    program = """
import numba.core.caching, numpy as np, jax, doob_jax, doob_jax.cli.predict
from doob_jax import compilation, kernels

def read_only(self):
    raise PermissionError

numba.core.caching._CacheLocator.ensure_cache_path = read_only
before = dict(jax.config.values)
assert doob_jax.load("fast")(np.eye(40)).thin.any() and kernels.uses_cpu_kernels()
assert {key: jax.config.values[key] for key in before} == before
compilation.enable_compilation_cache()
assert jax.config.values["jax_compilation_cache_dir"] is None
"""
    process = python(program, env={"XDG_CACHE_HOME": os.devnull})
    assert process.communicate(timeout=300)[1] == "" and process.returncode == 0


@pytest.mark.parametrize("damage", ["cut short", "overwritten"])
def test_damaged_cache_entries_heal(tmp_path, damage):
    def hits():
        process = python(CACHED, env={"XDG_CACHE_HOME": tmp_path, "NUMBA_CACHE_DIR": tmp_path})
        printed, errors = process.communicate(timeout=300)
        assert (process.returncode, errors) == (0, "")
        return sorted(set(printed.split()))

    assert hits() == []
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if damage == "cut short":
            path.write_bytes(content[: len(content) // 2])
        elif path.suffix != ".nbi":
            path.write_bytes(content[:400] + b"?" * 50 + content[450:])
    assert hits() == []
    assert hits() == ["jax", "numba"]
