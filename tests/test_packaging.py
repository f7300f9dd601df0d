import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.piod_files import write_piod

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the unpacked wheel, as site-packages would."""
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_installs_two_packages_with_every_model_and_config(site):
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "doob_jax",
        "tfds_builders",
    }
    for source, installed in ("configs", "doob_jax/configs"), ("doob_jax/weights",) * 2:
        names = {path.name for path in (ROOT / source).iterdir() if path.is_file()}
        assert names and names <= {path.name for path in (site / installed).iterdir()}


def test_the_wheel_works_from_another_folder(site, tmp_path):
    write_piod(tmp_path / "PIOD")
    program = """
import doob_jax.cli, tfds_builders
from doob_jax.training.config import load_config, named_configs

for name in named_configs():
    load_config(name)
doob_jax.cli.main(["demo"])
doob_jax.cli.main(["prepare", "piod", "--source", "PIOD", "--data-dir", "built"])
print(doob_jax.__file__, tfds_builders.__file__, named_configs()["piod"])
"""
    env = {**os.environ, "PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, text=True
    )
    assert output.count(str(site)) == 3 and "4 train, 3 test" in output
    assert list(tmp_path.glob("doob_demo/*.png"))
