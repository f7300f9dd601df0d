"""Evaluation beside pyEdgeEval on the CPU, and beside edgeval on a GPU.

pyEdgeEval solves every threshold from nothing and takes minutes an image. So by default it is timed
on evenly spaced thresholds and its time is scaled up to all 99. `--full` runs all 99, or 9 on the
large images, which takes about half an hour.
"""

import importlib.util
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import measure
from benchmarks.evaluation_maps import mosaic, noisy
from benchmarks.measure import Row
from doob_jax.data.annotations import Annotation, read_annotations
from doob_jax.data.files import list_files
from doob_jax.data.predictions import Maps, read_prediction
from doob_jax.evaluation import Evaluator
from doob_jax.evaluation.pairing import Case, pair_files
from doob_jax.evaluation.protocols import PROTOCOLS
from doob_jax.inference.suppression import suppress

Image = tuple[Maps, list[Annotation]]
LARGE = (1024, 2048)


def run(data: Path, full: bool = False) -> list[Row]:
    """Times matching on the CPU, and `doob evaluate` as a whole."""
    return [*beside_pyedgeeval(data, full), *whole_command(data)]


def beside_pyedgeeval(data: Path, full: bool = False) -> Iterator[Row]:
    """Both take the same suppressed maps, at 99 thresholds, on one core."""
    trained = _trained(data)
    large = mosaic(trained, LARGE)
    bsds500 = [
        (read_prediction(case.prediction), read_annotations(case.truth)) for case in _bsds500(data)
    ]
    for name, protocol, images, samples in [  # the peer's thresholds: by default, and in full
        ("a trained model's maps", "doobnet", _suppressed(trained[:2]), (9, 99)),
        ("a noisy map", "doobnet", _suppressed([_noisy(trained[0])]), (3, 99)),
        ("2048×1024, a trained model's map", "doobnet", _suppressed([large]), (1, 9)),
        ("2048×1024, a noisy map", "doobnet", _suppressed([_noisy(large)]), (0, 9)),
        ("BSDS500, a soft map and a gPb map", "bsds", [bsds500[1], bsds500[-1]], (9, 99)),
        ("a noisy map", "bsds", _suppressed([_noisy(trained[0])]), (3, 99)),
    ]:
        _score(_suppressed(trained[:1]), protocol, "host")  # loads the compiled kernels
        seconds = measure.time_once(lambda: _score(images, protocol, "host"))  # noqa: B023
        row = Row(f"{protocol}, an image: {name}", seconds / len(images))
        if (count := samples[full]) and importlib.util.find_spec("pyEdgeEval"):
            peer = "pyEdgeEval" + (f", {count} of 99 thresholds scaled up" if count < 99 else "")
            row = Row(row.name, row.value, "s", peer, _time_pyedgeeval(images, protocol, count))
        yield row


def whole_command(data: Path) -> Iterator[Row]:
    """`doob evaluate` in a new process, with its plots and report, and its memory."""
    truth = data / "bsds_ownership"
    labels = list_files(truth / "testfg", {".mat"})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        env = measure.empty_caches(folder)

        def evaluate(predictions: str, truth: Path) -> measure.Usage:
            out = ("--out", folder / "result")
            return measure.time_doob("evaluate", folder / predictions, truth, *out, env=env)

        photos = [truth / "BSDS300/images/train" / f"{path.stem}.jpg" for path in labels]
        measure.time_doob("predict", *photos, "--model", "fast", "--out", folder / "fast")
        (folder / "noisy").mkdir()
        for seed, path in enumerate(labels):
            maps = noisy(read_annotations(path)[0].boundary.shape, seed)
            np.savez(folder / "noisy" / path.stem, allow_pickle=False, **maps._asdict())
        name = f"doob evaluate, {len(labels)} BSDS ownership images"
        yield Row(f"{name}, first run after installing", evaluate("fast", truth).seconds)
        hundred = evaluate("fast", truth)
        yield Row(name, hundred.seconds)
        yield Row(f"{name}, noisy maps", evaluate("noisy", truth).seconds)

        for part in ("many", "labels"):
            (folder / part).mkdir()
        for copy, path in enumerate(labels * 10):
            (folder / "many" / f"{copy}.npz").symlink_to(folder / "fast" / f"{path.stem}.npz")
            (folder / "labels" / f"{copy}.mat").symlink_to(path.resolve())
        thousand = evaluate("many", folder / "labels")
        yield Row(f"doob evaluate, {10 * len(labels):,} images", thousand.seconds)
        yield Row(f"peak memory, {len(labels)} images", hundred.peak_megabytes, "MB")
        yield Row(f"peak memory, {10 * len(labels):,} images", thousand.peak_megabytes, "MB")


def on_gpu(data: Path) -> Iterator[Row]:
    """Both matchers and edgeval on BSDS500 at 99 thresholds. Each reads its own truth."""
    cases = _bsds500(data)[: {"quick": 5, "rehearsal": 1}.get(measure.GPU_MODE)]
    maps = [np.ascontiguousarray(read_prediction(case.prediction).boundary) for case in cases]

    def each_image(score: Callable[[np.ndarray, Path], object], threads: int = 1) -> float:
        with ThreadPoolExecutor(threads) as pool:
            truths = [case.truth for case in cases]
            return measure.time_once(lambda: list(pool.map(score, maps, truths))) / len(cases)

    thresholds = 1 if measure.IS_REHEARSAL else 99

    def ours(matcher: str) -> Callable[[np.ndarray, Path], object]:
        return lambda boundary, truth: _score(
            [(Maps(boundary), read_annotations(truth))], "bsds", matcher, thresholds
        )

    first_peer = peer = None
    if importlib.util.find_spec("edgeval_cu"):
        from edgeval_cu.eval import gpu_edges_eval_img

        first_peer, peer = (each_image(gpu_edges_eval_img) for _ in range(2))
    name = f"a BSDS500 image, mean of {len(cases)}"
    yield Row(f"{name}: device, compiling", each_image(ours("device")), "s", "edgeval", first_peer)
    yield Row(f"{name}: device", each_image(ours("device")), "s", "edgeval", peer)
    yield Row(f"{name}: device, 4 threads", each_image(ours("device"), 4), "s", "edgeval", peer)
    each_image(ours("host"), 4)
    yield Row(f"{name}: host, 1 thread", each_image(ours("host")), "s", "edgeval", peer)
    yield Row(f"{name}: host, 4 threads", each_image(ours("host"), 4), "s", "edgeval", peer)


def _score(images: Sequence[Image], protocol: str, matcher: str, thresholds: int = 99) -> None:
    evaluator = Evaluator(protocol, matcher=matcher, suppress=False, thresholds=thresholds)
    for number, (maps, truth) in enumerate(images):
        evaluator.add(str(number), *maps, truth)


def _time_pyedgeeval(images: Sequence[Image], protocol: str, samples: int) -> float:
    """Returns seconds an image for 99 thresholds, from the middles of `samples` equal parts."""
    from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts

    settings = PROTOCOLS[protocol]
    levels = settings.levels[99 // samples // 2 :: 99 // samples]

    def score() -> None:
        for maps, truth in images:
            marks = [annotation.boundary for annotation in truth]
            evaluate_boundaries_threshold_multiple_gts(
                levels, maps.boundary, marks, settings.tolerance, apply_thinning=settings.thin
            )

    return measure.time_once(score) * 99 / samples / len(images)


def _trained(data: Path) -> list[Image]:
    paths = list_files(data / "occlusion_golden/predictions", {".mat"})
    truth = data / "bsds_ownership/testfg"
    return [(read_prediction(path), read_annotations(truth / path.name)) for path in paths]


def _bsds500(data: Path) -> list[Case]:
    five, gpb = data / "bsds500_bench/five", data / "bsds500_bench/gpb"
    return pair_files(five / "png", five).cases + pair_files(gpb / "ucm2", gpb).cases


def _noisy(image: Image) -> Image:
    return noisy(image[0].boundary.shape, seed=0), image[1]


def _suppressed(images: Sequence[Image]) -> list[Image]:
    return [(maps._replace(boundary=suppress(maps.boundary)), truth) for maps, truth in images]


if __name__ == "__main__":
    parser = measure.data_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="run pyEdgeEval at more thresholds")
    args = parser.parse_args()
    print(measure.table(run(args.data, args.full)))
