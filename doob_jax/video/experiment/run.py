"""The experiment of the paper's method: trains a model on all the data, then cross-validates."""

import itertools
from pathlib import Path

from ml_collections import ConfigDict
from tqdm import tqdm

import tfds_builders
from doob_jax.data.weights import FILE_NAME
from doob_jax.datasets.video_sets import NO_FOLD
from doob_jax.errors import UserError
from doob_jax.outputs import write_text
from doob_jax.training.config import flatten
from doob_jax.training.run_directory import RunDirectory
from doob_jax.video.experiment.report import FILES, write_report
from doob_jax.video.experiment.store import StoredFrame, store_frames
from doob_jax.video.experiment.training import Recipe, Trainer
from doob_jax.video.experiment.validation import Results, Validator
from doob_jax.video.stages.forest import Growth
from doob_jax.video.stages.keyframes import ImageModel, load_image_model, portable_name
from doob_jax.video.stages.model import save_model
from doob_jax.video.stages.paper import PaperModel
from doob_jax.video.stages.settings import Settings
from tfds_builders.video import Video

_SOURCES = ("source", "second_source", "geometry_source")


def run(config: ConfigDict, workdir: Path, image_model: ImageModel | None = None) -> None:
    """Leaves the model, and the report if `eval.cross_validate` is set, in `workdir`.

    A stopped run goes on after the last video that was analysed, or fold that was scored.
    `image_model` stands in for the one that the config names.
    """
    data, windows, record = config.data, config.eval.windows, flatten(config)
    fields = config.model.to_dict() | {"image_model": portable_name(config.model.image_model)}
    settings, recipe = Settings(**fields), _recipe(config)
    if min(windows, default=1) < 1:
        raise UserError(f"eval.windows are numbers of frames, each at least 1, not {windows}")
    with RunDirectory(workdir, FILES) as directory:
        directory.check(record)
        builders = {
            key: tfds_builders.prepare("video", data[key], data.dir)
            for key in _SOURCES
            if data[key] or key == "source"
        }
        digests = {key: builder.fingerprint for key, builder in builders.items()}
        if len(set(digests.values())) < len(digests):
            raise UserError("two data sources are the same, so held-out frames would be trained on")
        record |= {f"data.{key} digest": digests.get(key, "") for key in _SOURCES}
        directory.check(record)
        image_model = image_model or load_image_model(settings.image_model)
        cache = directory.cache_for(record, "data.", "model.", "train.truth")

        def analysed(key: str, image_model: ImageModel | None) -> list[StoredFrame]:
            if not isinstance(builder := builders.get(key), Video):
                return []
            videos = itertools.groupby(builder.frames(), lambda frame: frame.video)
            frames = (
                f for _, run in videos for f in itertools.islice(run, data.max_frames or None)
            )
            stored = store_frames(frames, cache / key, settings, image_model, recipe.truth)
            total = None if data.max_frames else len(builder.ids("train"))
            return list(tqdm(stored, f"Analysing data.{key}", total, unit=" frames", disable=None))

        frames = analysed("source", image_model) + analysed("second_source", image_model)
        if not (scored := [frame for frame in frames if frame.fold != NO_FOLD]):
            raise UserError(f"{data.source}: holds single frames, but no video")
        trainer = Trainer(frames, analysed("geometry_source", None), recipe)
        written = directory.cache_for(record, "data.", "model.", "train.") / "written"
        if not (written.exists() and directory.earlier):
            examples = trainer.examples()
            classifier, refiner = trainer.classifier(examples), trainer.refiner(examples)
            directory.record(record)
            with directory.results(replace=True) as folder:
                model = PaperModel(settings, trainer.geometry(), classifier, refiner)
                save_model(folder / FILE_NAME, model)
            write_text(written, "")
        print(f"The model is {workdir / FILE_NAME}", flush=True)
        if config.eval.cross_validate:
            validator = Validator(trainer, settings, image_model, windows)
            saved = directory.cache_for(record, "") / "folds.json"
            _cross_validate(validator, scored, recipe.gap, directory, saved)
        directory.drop_cache()


def _cross_validate(
    validator: Validator, frames: list[StoredFrame], gap: int, directory: RunDirectory, saved: Path
) -> None:
    if saved.exists():
        validator.results = Results.from_json(saved.read_text())
    folds = sorted({frame.fold for frame in frames})[len(validator.results.importances) :]
    for fold in tqdm(folds, "Cross-validating", unit=" folds", disable=None):
        validator.run(fold)
        write_text(saved, validator.results.to_json())
    videos = {(frame.path.parent, frame.video) for frame in frames}
    blocks = len({(f.path.parent, f.video, f.fold) for f in frames}) > len(videos)
    protocol = {
        "frames": len(frames),
        "videos": len(videos),
        "folds": f"blocks of time, {gap} frames from training" if blocks else "by video",
        "tolerance_pixels": 1,
    }
    with directory.results() as folder:
        print(write_report(validator.results, protocol, folder))
    print(f"Scored {len(frames)} frames; folds are {protocol['folds']}.")


def _recipe(config: ConfigDict) -> Recipe:
    fields = config.train.to_dict()
    return Recipe(Growth(**fields.pop("edgelets")), Growth(**fields.pop("geometry")), **fields)
