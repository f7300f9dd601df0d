"""The same update on one device, on four, under pmap and over two processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from doob_jax import main
from doob_jax.datasets.augment import Augmentation
from doob_jax.datasets.pipeline import Layout, TrainingSet, annotated_items, batches
from doob_jax.datasets.scenes import Scenes
from doob_jax.inference.weights import load_model
from doob_jax.kernels import uses_cpu_kernels
from doob_jax.models.network import Architecture, initialise
from doob_jax.training import devices
from doob_jax.training.objective import Objective
from doob_jax.training.optimiser import Recipe
from doob_jax.training.step import TrainState, make_train_step
from tests.tiny import TINY

# DOOBNet's recipe on a small network: α from the batch, a batch of 5, and accumulation.
RECIPE = [
    *TINY,
    "--config.loss.alpha=0",
    "--config.loss.per=image",
    "--config.optimiser.name=sgd",
    "--config.optimiser.learning_rate=1e-4",
    "--config.train.accumulate=2",
]


def python(count, *arguments):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment)


def train_on(count, workdir, *overrides):
    command = ["-m", "doob_jax.main", "--config=smoke", "--workdir", workdir]
    return python(count, *command, *RECIPE, *overrides)


def assert_close(found, expected):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-5), found, expected
    )


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    main.run("smoke", workdir, RECIPE)
    return workdir


def test_four_devices_train_alike_and_resume_on_one(alone, tmp_path):
    assert train_on(4, tmp_path, "--config.train.steps=3").wait(240) == 0
    main.run("smoke", tmp_path, RECIPE)
    assert_close(load_model(tmp_path).variables, load_model(alone).variables)


@contextlib.contextmanager
def two_hosts(workdir, *overrides):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    cluster = [f"--config.cluster.coordinator=127.0.0.1:{port}", "--config.cluster.size=2"]
    hosts = [
        train_on(1, workdir, *cluster, *overrides, f"--config.cluster.rank={rank}")
        for rank in (0, 1)
    ]
    try:
        yield hosts
    finally:
        for host in hosts:
            host.kill()


def test_sigterm_to_one_host_stops_both_with_a_checkpoint(tmp_path):
    with two_hosts(tmp_path, "--config.train.steps=900", "--config.train.log_every=1") as hosts:
        while hosts[0].poll() is None and not any(
            b"train/loss" in path.read_bytes() for path in tmp_path.glob("tensorboard/*")
        ):
            time.sleep(0.01)
        hosts[1].terminate()
        assert [host.wait(240) for host in hosts] == [143, 143]
    (saved,) = (tmp_path / "checkpoints").iterdir()
    assert 0 < int(saved.name) < 900


@pytest.mark.parametrize(
    ("scheduler", "visible"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, "all"),
        ({"SLURM_NTASKS": "16", "SLURM_STEP_NUM_NODES": "2"}, "0"),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "all"),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, "0"),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "JAX_LOCAL_DEVICE_IDS": "0"}, "0"),
    ],
)
def test_a_process_alone_on_its_machine_sees_every_gpu(scheduler, visible, monkeypatch):
    def initialize():  # what JAX does once it has found a scheduler
        jax.config.update("jax_cuda_visible_devices", "0")

    for name, value in scheduler.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    try:
        devices.join_cluster("auto", 1, 0)
        assert jax.config.values["jax_cuda_visible_devices"] == visible
    finally:
        jax.config.update("jax_cuda_visible_devices", "all")


def test_two_processes_train_alike_and_score_each_image_once(alone, tmp_path):
    with two_hosts(tmp_path) as hosts:
        assert [host.wait(240) for host in hosts] == [0, 0]
    assert_close(load_model(tmp_path).variables, load_model(alone).variables)
    found, expected = (json.loads((run / "metrics.json").read_text()) for run in (tmp_path, alone))
    assert found["images"] == expected["images"] == 3
    assert found["boundary"] == pytest.approx(expected["boundary"], abs=0.005)


def setting(rows, dtype=np.float32, **options):
    module, optimiser = Architecture("fusion", widths=(8, 8)).build(dtype), Recipe().build(1)
    scenes = TrainingSet(
        annotated_items(Scenes(range(10)), [(i, 0) for i in range(10)]), Augmentation(32)
    )
    (batch,) = batches(scenes, Layout(2, 5, range(rows)), 0, 1)
    state = TrainState.create(initialise(module, None, 0), optimiser)
    return make_train_step(module, optimiser, Objective(), **options), state, batch


def compare_pmap_with_jit():
    step, state, batch = setting(5)
    expected = jax.jit(step)(state, batch)
    step, state, batch = setting(8, axis_name="devices")
    split = {name: x.reshape(2, 4, 2, *x.shape[2:]) for name, x in batch.items()}
    found = jax.pmap(step, "devices", in_axes=(None, 1))(state, split)
    for device in range(4):
        assert_close(jax.tree.map(lambda x, device=device: np.asarray(x)[device], found), expected)


def test_pmap_gives_the_same_update():
    code = "from tests.training.test_parallel import *; compare_pmap_with_jit()"
    assert python(4, "-c", code).wait(240) == 0


def test_micro_batches_give_the_same_update_in_turn_and_at_once():
    in_turn, at_once = (setting(5, at_once=at_once) for at_once in (False, True))
    assert_close(jax.jit(at_once[0])(*at_once[1:]), jax.jit(in_turn[0])(*in_turn[1:]))


def update(dtype=np.float32):
    """Returns one step's loss, and its change to all the weights as one vector."""
    step, state, batch = setting(5, dtype)
    after, metrics = jax.jit(step)(state, batch)
    change = jax.tree.map(np.subtract, after.variables["params"], state.variables["params"])
    return float(metrics["loss"]), np.concatenate([x.ravel() for x in jax.tree.leaves(change)])


def test_xla_alone_and_bfloat16_give_the_update_of_the_kernels_in_float32(monkeypatch):
    loss, change = update()
    monkeypatch.setenv("DOOB_CPU_KERNELS", "0")
    assert not uses_cpu_kernels()
    plain_loss, plain = update()
    assert plain_loss == pytest.approx(loss, rel=1e-5)
    assert np.linalg.norm(plain - change) < 0.01 * np.linalg.norm(change)
    rounded_loss, rounded = update(jax.numpy.bfloat16)
    assert rounded_loss == pytest.approx(loss, rel=0.01) and rounded_loss != plain_loss
    assert np.corrcoef(rounded, change)[0, 1] > 0.9
