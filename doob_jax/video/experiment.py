"""The video experiment: cross-validates, then trains a model on all the data."""

import itertools
import json
import tempfile
from pathlib import Path

from ml_collections import ConfigDict
from tqdm import tqdm

import tfds_builders
from doob_jax.data.files import reading
from doob_jax.data.video_sets import NO_FOLD
from doob_jax.errors import UserError
from doob_jax.inference.weights import FILE_NAME, SHIPPED
from doob_jax.training.config import flatten
from doob_jax.training.workdir import RECORD, record_config
from doob_jax.video.forest import Growth
from doob_jax.video.keyframes import ImageModel, load_image_model
from doob_jax.video.model import VideoModel, save_model
from doob_jax.video.report import FILES, write_report
from doob_jax.video.settings import Settings
from doob_jax.video.store import StoredFrame, store_frames
from doob_jax.video.training import Recipe, Trainer
from doob_jax.video.validation import Validator
from tfds_builders.video import Video


def run(config: ConfigDict, workdir: Path, image_model: ImageModel | None = None) -> None:
    """Leaves the model, and the report if `eval.cross_validate` is set, in `workdir`.

    `image_model` stands in for the one that the config names.
    """
    data, windows = config.data, config.eval.windows
    settings, recipe = _settings(config), _recipe(config)
    if min(windows, default=1) < 1:
        raise UserError(f"eval.windows are numbers of frames, each at least 1, not {windows}")
    _check_workdir(workdir)
    sources = {"source": data.source}
    sources |= {key: data[key] for key in ("second_source", "geometry_source") if data[key]}
    builders = {
        key: tfds_builders.prepare("video", path, data.dir) for key, path in sources.items()
    }
    if len({builder.fingerprint for builder in builders.values()}) < len(builders):
        raise UserError("two data sources are the same, so held-out frames would be trained on")
    image_model = image_model or load_image_model(settings.image_model)

    workdir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".frames-", dir=workdir) as scratch:

        def analysed(key: str, image_model: ImageModel | None) -> list[StoredFrame]:
            if not isinstance(builder := builders.get(key), Video):
                return []
            videos = itertools.groupby(builder.frames(), lambda frame: frame.video)
            frames = (
                f for _, run in videos for f in itertools.islice(run, data.max_frames or None)
            )
            stored = store_frames(frames, Path(scratch, key), settings, image_model)
            total = None if data.max_frames else len(builder.ids("train"))
            return list(tqdm(stored, f"Analysing data.{key}", total, unit=" frames", disable=None))

        frames = analysed("source", image_model) + analysed("second_source", image_model)
        if not (folds := sorted({frame.fold for frame in frames} - {NO_FOLD})):
            raise UserError(f"{data.source}: holds single frames, but no video")
        trainer = Trainer(frames, analysed("geometry_source", None), recipe)
        validator = Validator(trainer, settings, image_model, windows)
        if config.eval.cross_validate:
            for fold in tqdm(folds, "Cross-validating", unit=" folds", disable=None):
                validator.run(fold)
        examples = trainer.examples()
        classifier, refiner = trainer.classifier(examples), trainer.refiner(examples)
        model = VideoModel(settings, trainer.geometry(), classifier, refiner)

    for name in FILES:  # an earlier run's report does not describe this model
        (workdir / name).unlink(missing_ok=True)
    record_config(workdir, flatten(config))
    save_model(workdir / FILE_NAME, model)
    if config.eval.cross_validate:
        scored = [frame for frame in frames if frame.fold != NO_FOLD]
        videos = {(frame.path.parent, frame.video) for frame in scored}
        blocks = len({(f.path.parent, f.video, f.fold) for f in scored}) > len(videos)
        protocol = {
            "frames": len(scored),
            "videos": len(videos),
            "folds": f"blocks of time, {recipe.gap} frames from training" if blocks else "by video",
            "tolerance_pixels": 1,
        }
        print(write_report(validator.results, protocol, workdir))
        print(f"Scored {len(scored)} frames; folds are {protocol['folds']}.")
    print(f"The model is {workdir / FILE_NAME}")


def _check_workdir(workdir: Path) -> None:
    """Refuses to replace anything but an earlier video run."""
    if (record := workdir / RECORD).exists():
        with reading(record):
            if json.loads(record.read_bytes()).get("task") == "video":
                return
    for name in (FILE_NAME, RECORD, *FILES):
        if (workdir / name).exists():
            raise UserError(f"{workdir / name}: not from a video run; choose another --workdir")


def _settings(config: ConfigDict) -> Settings:
    fields = config.model.to_dict()
    if fields["image_model"] not in ("", *SHIPPED):  # the model may be used from any folder
        fields["image_model"] = str(Path(fields["image_model"]).expanduser().resolve())
    return Settings(**fields)


def _recipe(config: ConfigDict) -> Recipe:
    fields = config.train.to_dict()
    return Recipe(Growth(**fields.pop("edgelets")), Growth(**fields.pop("geometry")), **fields)
