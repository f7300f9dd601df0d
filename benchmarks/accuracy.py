"""How a model does on photos unlike the benchmark's: measured depth, objects' sides, panoramas."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import doob_jax
from benchmarks.measure import data_parser
from doob_jax import orientation
from doob_jax.data.annotations import Annotation, read_annotations
from doob_jax.data.images import read_image
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.data.masks import read_mask
from doob_jax.datasets.video_sets import find_clips
from doob_jax.evaluation import Evaluator
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.predictor import Predictor

WIDE = 10  # photos in a panorama
NARROW = 5  # pixels
Case = tuple[Prediction, list[Annotation]]


def occlusion_ods(cases: Iterable[Case], tolerance: float | None = None) -> float:
    """Scores the delivered contours."""
    evaluator = Evaluator(tolerance=tolerance, thin_truth=True)
    for index, (found, truth) in enumerate(cases):
        evaluator.add(str(index), found.thin, found.orientation, truth, delivered=True)
    return evaluator.result().metrics()["occlusion"]["ods"]


def middlebury(predictor: Predictor, folder: Path) -> Iterator[Case]:
    for photo in sorted(folder.glob("images/*")):
        yield predictor(photo), read_annotations(folder / "labels" / f"{photo.stem}.h5")


def panoramas(predictor: Predictor, folder: Path, split: str) -> tuple[float, float]:
    """Returns the score of 20 landscape photos alone, and cut from their panoramas' results."""
    labels = sorted((folder / f"{split}fg").glob("*.mat"))
    pairs = (
        (read_image(folder / f"BSDS300/images/train/{each.stem}.jpg"), each) for each in labels
    )
    chosen = [pair for pair in pairs if pair[0].shape[:2] == (321, 481)][: 2 * WIDE]
    photos, truths = [each[0] for each in chosen], [read_annotations(each[1]) for each in chosen]
    cut = [
        Prediction(*maps)
        for joined in predictor([np.hstack(photos[:WIDE]), np.hstack(photos[WIDE:])])
        for maps in zip(*(np.hsplit(each, WIDE) for each in joined), strict=True)
    ]
    alone, together = (zip(each, truths, strict=True) for each in (predictor(photos), cut))
    return occlusion_ods(alone), occlusion_ods(together)


def wrong_sides(predictor: Predictor, folder: Path) -> tuple[float, float]:
    """Returns the share of found outlines with the object behind, in each video's end frames.

    The second share leaves out strings and gaps so narrow that their two sides run together.
    """
    wrong, is_wide = [], []
    for clip in find_clips(folder):
        for photo, path in clip.frames[0], clip.frames[-1]:
            found, (outline, theta) = predictor(photo), from_masks(mask := read_mask(path))
            assert theta is not None
            shown = regions.grown(found.thin >= predictor.threshold, regions.slack(outline.shape))
            wrong.append(~orientation.agree(found.orientation, theta)[outline & shown])
            inside, outside = (regions.wide_parts(part, NARROW) for part in (mask > 0, mask == 0))
            is_wide.append((inside & regions.grown(outside, 1.5))[outline & shown])
    everywhere = np.concatenate(wrong)
    return float(everywhere.mean()), float(everywhere[np.concatenate(is_wide)].mean())


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", default="best")
    parser.add_argument("--detail", type=float)
    parser.add_argument("--split", choices=("train", "test"), default="test", help="for panoramas")
    args = parser.parse_args()
    predictor = doob_jax.load(args.model, detail=args.detail)
    for size, tolerance in ("small", None), ("large", 0.002):
        score = occlusion_ods(middlebury(predictor, args.data / "middlebury" / size), tolerance)
        print(f"Middlebury, {size}: occlusion ODS {score:.3f}", flush=True)
    alone, joined = panoramas(predictor, args.data / "bsds_ownership", args.split)
    print(f"BSDS photos: occlusion ODS {alone:.3f} alone, {joined:.3f} joined {WIDE} wide")
    everywhere, wide = wrong_sides(predictor, args.data / "davis")
    print(f"DAVIS outlines: the wrong side on {everywhere:.1%}, or {wide:.1%} of wide parts")


if __name__ == "__main__":
    main()
