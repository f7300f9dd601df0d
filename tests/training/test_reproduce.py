"""`doob reproduce` runs the right configs and puts their scores in the right cells."""

import json

import pytest

from doob_jax import cli, main, reproduce
from doob_jax.training.config import load_config


@pytest.fixture
def runs(monkeypatch):
    """Stands in for training: run n scores n / 100 on boundaries, and half that on occlusion."""
    configs = []

    def run(name, workdir, overrides):
        configs.append(load_config(name, overrides))
        folder = workdir if configs[-1].eval.test else workdir / "validation"
        folder.mkdir(parents=True)
        shares = {"boundary": len(configs) / 100, "occlusion": len(configs) / 200}
        metrics = {curve: dict.fromkeys(("ods", "ois", "ap"), x) for curve, x in shares.items()}
        (folder / "metrics.json").write_text(json.dumps(metrics))

    monkeypatch.setattr(main, "run", run)
    return configs


def test_the_tables_pair_our_scores_with_the_paper_s(runs, tmp_path, capsys):
    cli.main(["reproduce", "bsds", "--source=raw", f"--out={tmp_path}", "--config.train.steps=7"])
    assert [(config.data.source, config.train.steps) for config in runs] == [("raw", 7)] * 5
    printed = capsys.readouterr().out
    assert printed == (tmp_path / "bsds_tables.md").read_text()
    occlusion, boundary = printed.split("Table 4b")
    assert "| DOOBNet           | 0.005 / 0.005 / 0.005 | 0.555 / 0.570 / 0.440 |" in occlusion
    assert "| DOOBNet (VGG16)   | 0.030 / 0.030 / 0.030 | 0.600 / 0.617 / 0.476 |" in boundary
    assert "train.steps=7" in printed


@pytest.mark.parametrize("data", ["piod", "bsds"])
def test_the_sweep_never_scores_the_test_split(data, runs, tmp_path):
    cli.main(["reproduce", data, "--sweep", f"--out={tmp_path}"])
    assert [(config.loss.beta, config.loss.gamma) for config in runs] == reproduce.SWEEP
    assert not any(config.eval.test for config in runs)
