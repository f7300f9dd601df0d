"""A video model beside its image model: on still and panned photos, and on labelled videos."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import doob_jax
from benchmarks.measure import data_parser
from doob_jax.data.annotations import Annotation
from doob_jax.datasets.examples import Example
from doob_jax.evaluation import Evaluator
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.predictor import Predictor
from doob_jax.training.splits import open_splits
from doob_jax.video import process
from doob_jax.video.experiment.comparison import compare
from doob_jax.video.experiment.footage import open_footage
from doob_jax.video.experiment.report import comparison_table
from doob_jax.video.stages.model import VideoModel, load_model

FRAMES = 12
NOISE = 2.0  # grey levels


def pan(example: Example, speed: int) -> tuple[list[np.ndarray], list[Annotation]]:
    """Returns noisy frames that move `speed` pixels each, and the labels of the last."""
    rng, width = np.random.default_rng(0), example.image.shape[1] - speed * (FRAMES - 1)
    parts = (example.image[:, speed * time :][:, :width] for time in range(FRAMES))
    frames = [np.rint(rng.normal(each, NOISE)).clip(0, 255).astype(np.uint8) for each in parts]
    return frames, [
        Annotation(boundary[:, -width:], None if theta is None else theta[:, -width:])
        for boundary, theta in example.annotations
    ]


def on_photos(
    examples: Sequence[Example], speed: int, model: VideoModel, predictor: Predictor
) -> Iterator[str]:
    """Yields each method's ODS on the last frames, and its recall at its own threshold."""
    thresholds = {"image model": predictor.threshold, "video": model.settings.threshold}
    curves = {name: (Evaluator(), Evaluator(thresholds=1)) for name in thresholds}
    for example in examples:
        frames, truth = pan(example, speed)
        *_, last = process(frames, model, predictor.maps)
        both: list[Prediction] = [predictor(frames[-1]), last.prediction]
        for (name, (whole, shown)), found in zip(curves.items(), both, strict=True):
            drawn = np.float32(found.thin >= thresholds[name])
            for evaluator, thin in (whole, found.thin), (shown, drawn):
                evaluator.add(example.id, thin, found.orientation, truth, delivered=True)
    for name, (whole, shown) in curves.items():
        ods = whole.result().metrics()["boundary"]["ods"]
        recall = shown.result().curves["boundary"].recall[0]
        yield f"{name}: boundary ODS {ods:.3f}, recall {recall:.3f}"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", help="by default the one that ships")
    parser.add_argument("--videos", type=Path, nargs="*", default=[], help="labelled videos")
    parser.add_argument("--folds", type=int, nargs="+", default=[0], help="of those, to score")
    args = parser.parse_args()
    model = load_model(args.model)
    predictor = doob_jax.load(model.settings.image_model)
    held_out = open_splits("bsds_ownership", str(args.data / "bsds_ownership"), "", 0.1).validation
    for speed in 0, 2:
        scores = on_photos(held_out.examples, speed, model, predictor)
        print(f"Photos moving {speed} pixels a frame. {'; '.join(scores)}", flush=True)
    shots = {each.name: open_footage(each, args.folds, 0).held_out for each in args.videos}
    table = {
        name: compare((shot.read(model.settings.area) for shot in own), model, predictor.maps)
        for name, own in shots.items()
    }
    print(comparison_table(table))


if __name__ == "__main__":
    main()
