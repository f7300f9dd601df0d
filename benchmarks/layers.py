"""How whole contours are, how well regions cover objects, and how often their order is right."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import doob_jax
from benchmarks.measure import data_parser, time_warm
from doob_jax import orientation
from doob_jax.data.images import read_image, read_map
from doob_jax.data.masks import read_mask
from doob_jax.data.orders import Pair
from doob_jax.datasets.examples import Example
from doob_jax.datasets.video_sets import find_clips
from doob_jax.evaluation import Evaluator
from doob_jax.inference.borders import find_borders
from doob_jax.inference.contours import Contour, find_contours
from doob_jax.inference.layers import find_layers, order_masks
from doob_jax.inference.predictor import Predictor

JUMP = 0.02  # of depth, across a border
LEAST = 10  # pixels of jump by which one side must lead, for a pair to have a true order


class Verdict(NamedTuple):
    """Whether a pair's order is right, by the model and by two rules."""

    model: bool
    lower_in_front: bool
    smaller_in_front: bool
    confidence: float


def painted(contours: Iterable[Contour], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns contours as a map of 0 and 1, and their θ."""
    marks, theta = np.zeros((2, *shape), np.float32)
    for points, _, _ in contours:
        points = cv2.resize(points, None, fx=1, fy=2)  # neighbours may be over a pixel apart
        x, y = np.rint(points).astype(int).clip(0, np.array(shape[::-1]) - 1).T
        steps = cv2.blur(np.gradient(points, axis=0), (1, 9))
        marks[y, x], theta[y, x] = 1, orientation.from_tangent(*steps.T)
    return marks, theta


def contour_scores(predictor: Predictor, examples: Iterable[Example]) -> dict[str, float]:
    """Returns the median length, and occlusion F beside that of `thin` at the same threshold."""
    whole, plain = (Evaluator(thin_truth=True, thresholds=1) for _ in range(2))
    found = []
    for name, image, truth in examples:
        boundary, theta, thin, tangent = predictor(image)
        found += (own := find_contours(thin, tangent, predictor.threshold, boundary=boundary))
        whole.add(name, *painted(own, thin.shape), truth, delivered=True)
        plain.add(name, np.float32(thin >= predictor.threshold), theta, truth, delivered=True)
    lengths = [cv2.arcLength(each.points, each.closed) for each in found]
    return {
        "median length": float(np.median(lengths)),
        "share closed": float(np.mean([each.closed for each in found])),
        "F": whole.result().metrics()["occlusion"]["ods"],
        "F of thin": plain.result().metrics()["occlusion"]["ods"],
    }


def best_union(ids: np.ndarray, mask: np.ndarray) -> float:
    """Returns the highest IoU with `mask` of any union of regions."""
    inside, outside = (np.bincount(ids[part], minlength=ids.max() + 1) for part in (mask, ~mask))
    order = np.argsort(-inside / (inside + outside).clip(1))
    return float((inside[order].cumsum() / (mask.sum() + outside[order].cumsum())).max())


def judged(ids: np.ndarray, truths: Iterable[tuple[int, int]], pairs: list[Pair]) -> list[Verdict]:
    """Judges each true (front, behind). A pair that the model leaves out counts as wrong."""
    said = {(front, behind): confidence for front, behind, confidence in pairs}
    areas = np.bincount(ids.ravel())
    rows = np.bincount(ids.ravel(), np.indices(ids.shape)[0].ravel()) / areas.clip(1)
    return [
        Verdict((i, j) in said, rows[i] > rows[j], areas[i] < areas[j], sure)
        for i, j in truths
        for sure in [said.get((i, j), said.get((j, i), 0))]
    ]


def true_pairs(ids: np.ndarray, nearness: np.ndarray, reach: int) -> Iterator[tuple[int, int]]:
    """Yields (front, behind) by inverse depth, read `reach` pixels back from each border."""
    borders = find_borders(ids)
    y, x = np.divmod(borders.pixels, ids.shape[1])
    back = reach * borders.steps[:, None] * np.array([[1], [-1]])
    one, other = nearness[
        (y + back[..., 1]).clip(0, ids.shape[0] - 1), (x + back[..., 0]).clip(0, ids.shape[1] - 1)
    ].T
    jumps = np.sign(one - other) * (abs(one - other) > JUMP * np.maximum(one, other))
    for (i, j), lead in zip(borders.regions.tolist(), borders.total(jumps), strict=True):
        if abs(lead) >= LEAST:
            yield (i, j) if lead > 0 else (j, i)


def on_scenes(predictor: Predictor, folder: Path) -> Iterator[Verdict]:
    for photo in sorted(folder.glob("images/*")):
        ids = read_mask(folder / "objects" / f"{photo.stem}.png").astype(int) + 1
        truths = true_pairs(ids, 1 / read_map(folder / "depth" / f"{photo.stem}.tif"), 0)
        yield from judged(ids, truths, order_masks(ids, predictor(photo)).pairs)


def on_middlebury(predictor: Predictor, folder: Path) -> Iterator[Verdict]:
    for photo in sorted(folder.glob("*/images/*")):
        layers = find_layers(image := read_image(photo), predictor(image))
        disparity = read_map(photo.parents[1] / "disparity" / f"{photo.stem}.png").astype(float)
        truths = true_pairs(layers.ids, disparity, max(image.shape) // 150)
        yield from judged(layers.ids, truths, layers.pairs)


def on_davis(predictor: Predictor, folder: Path) -> tuple[list[Verdict], float, float]:
    """Returns verdicts, the mean IoU and the mean count of regions, in each video's end frames."""
    verdicts, covers = [], []
    for clip in find_clips(folder):
        for photo, mask in clip.frames[0], clip.frames[-1]:
            found, ids = predictor(image := read_image(photo)), (read_mask(mask) > 0).astype(int)
            verdicts += judged(ids, [(1, 0)], order_masks(ids, found).pairs)
            regions = find_layers(image, found).ids
            covers.append((best_union(regions, ids > 0), regions.max()))
    cover, count = np.mean(covers, 0)
    return verdicts, cover, count


def summary(verdicts: Iterable[Verdict]) -> str:
    model, lower, smaller, confidence = np.array(list(verdicts), float).T
    sure = confidence >= 0.5
    return (
        f"{len(model)} pairs, {model.mean():.1%} right ({model[sure].mean():.1%} of the "
        f"{sure.mean():.0%} at confidence 0.5); the lower {lower.mean():.1%}, the smaller "
        f"{smaller.mean():.1%}"
    )


def main() -> None:
    from doob_jax.training.splits import open_splits

    parser = data_parser(__doc__)
    parser.add_argument("--model", default="best")
    parser.add_argument("--scenes", type=Path, help="held-out stills from `doob render`")
    args = parser.parse_args()
    predictor = doob_jax.load(args.model)
    held_out = open_splits("bsds_ownership", str(args.data / "bsds_ownership"), "", 0.1).validation
    scores = contour_scores(predictor, held_out.examples)
    print("BSDS validation contours:", ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))
    verdicts, cover, count = on_davis(predictor, args.data / "davis")
    print(f"DAVIS: IoU {cover:.3f} from {count:.0f} regions; {summary(verdicts)}")
    print("Middlebury's regions:", summary(on_middlebury(predictor, args.data / "middlebury")))
    if args.scenes:
        print("Rendered objects:", summary(on_scenes(predictor, args.scenes)))
    photo = read_image(args.data / "middlebury/large/images/moebius.png")
    for size in (481, 321), (4000, 3000):
        found = predictor(image := cv2.resize(photo, size, interpolation=cv2.INTER_AREA))
        seconds = time_warm(functools.partial(find_layers, image, found))
        print(f"Layers at {size[0]}×{size[1]}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
