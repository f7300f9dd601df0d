"""Training on several data sets at once."""

import json

import numpy as np
import pytest

import doob_jax
from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.images import write_png
from doob_jax.datasets.augment import Augmentation
from doob_jax.datasets.pipeline import Ingredient, Mixture, TrainingSet, annotated_items
from doob_jax.datasets.scenes import Scenes, make_scene
from doob_jax.errors import UserError
from doob_jax.inference.weights import load_model
from doob_jax.training.config import add_to_mixture, load_config
from doob_jax.training.loop import train_and_evaluate
from doob_jax.training.sources import Sources
from tests.tiny import TINY, write_hiera


def write_folder(folder, names):
    """Writes labels with no orientations, and whose top is ignored. The first is for testing."""
    for seed, name in enumerate(names, 5000):
        _, image, ((boundary, _),) = make_scene(seed)
        write_png(folder / f"images/{name}.png", image)
        partial = Annotation(boundary, None).ignoring(np.indices(boundary.shape)[0] < 10)
        write_annotations(folder / f"labels/{name}.h5", [partial])
    (folder / "test.txt").write_text(names[0])
    return str(folder)


def config_of(tmp_path, *overrides, **ingredients):
    config = load_config("smoke", [*TINY, *(f"--config.{each}" for each in overrides)])
    config.data.dir = str(tmp_path / "built")
    for key, values in ingredients.items():
        add_to_mixture(config, key, **values)
    return config


def test_data_sets_take_turns_by_weight_whatever_their_sizes():
    def ingredient(count, weight, blend):
        items = annotated_items(Scenes(range(count)), [(index, 0) for index in range(count)])
        return Ingredient(TrainingSet(items, Augmentation(16)), weight, blend)

    crops = Mixture([ingredient(30, 1, 0), ingredient(2, 2.5, 1), ingredient(5, 0.5, 0.5)]).crops()
    blends = [float(crops[position].blend) for position in range(1000, 1080)]
    assert [blends.count(each) for each in (0, 1, 0.5)] == [20, 50, 10]


def test_images_that_are_scored_are_left_out_of_every_ingredient(tmp_path):
    main = Sources(config_of(tmp_path).data, True).splits
    names = ["other", main.validation.ids[0], f"{main.test.ids[0]}_flip", "mine"]
    config = config_of(tmp_path, extra={"source": write_folder(tmp_path / "extra", names)})
    mixture = Sources(config.data, True).training_set(
        doob_jax.load("fast").network, "", tmp_path, 0
    )
    (item,) = mixture.ingredients[1].training_set.items
    np.testing.assert_array_equal(item.image, make_scene(5003).image)


def test_a_run_trains_two_outputs_and_keeps_to_its_mixture(tmp_path):
    source = write_folder(tmp_path / "extra", ["a", "b", "c"])
    keys = "model.heads=2", "model.blend=0.5", "data.blend=0", "model.context_width=8"
    keys += (f"model.pyramid={write_hiera(tmp_path / 'hiera')}", "train.teacher=fast")
    keys += ("data.validation=0.996",)  # so that the teacher has little to do
    extra, run = {"source": source, "blend": 1.0, "views": 1}, tmp_path / "run"
    train_and_evaluate(config_of(tmp_path, *keys, extra=extra), run)
    assert (load_model(run).variables["params"]["output"]["bias"] != 0).all()
    assert json.loads((run / "config.json").read_text())["data.mixture.extra.source digest"]
    with pytest.raises(UserError, match="mixture differs in extra"):
        train_and_evaluate(config_of(tmp_path, *keys), run)
    with pytest.raises(UserError, match="extra.weight was 1.0 and is 2.0"):
        train_and_evaluate(config_of(tmp_path, *keys, extra=extra | {"weight": 2.0}), run)


@pytest.mark.parametrize(
    ("values", "message"),
    [({}, "give --config.data.mixture.x.source"), ({"taught": True}, "needs a train.teacher")],
)
def test_mistakes_are_named(tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        train_and_evaluate(config_of(tmp_path, x=values), tmp_path / "run")
