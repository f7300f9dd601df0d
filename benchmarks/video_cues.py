"""What the paper's flow cues and MRF add to its edgelets, with estimated and with exact flow."""

import argparse
import collections
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile
from scipy import ndimage, special
from sklearn.metrics import roc_auc_score

import tfds_builders
from doob_jax.data.images import read_image, read_map
from doob_jax.datasets.video_sets import find_clips
from doob_jax.video.experiment.scoring import FrameScorer, Tally
from doob_jax.video.experiment.store import StoredFrame, store_frames
from doob_jax.video.experiment.training import Examples, Recipe, Trainer
from doob_jax.video.experiment.truth import edgelet_targets
from doob_jax.video.stages import flow, mrf
from doob_jax.video.stages.classifier import all_features, infer
from doob_jax.video.stages.flow_cues import CUES
from doob_jax.video.stages.painting import paint
from doob_jax.video.stages.settings import Settings
from tfds_builders.video import Video

SETS = ("appearance",), ("appearance", "flow"), ("appearance", "flow", "geometry")
COUPLINGS = 0.15, 0.5


def inverted(forward: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Returns the flow back. A pixel that has just been uncovered takes the nearest one's."""
    x, y = np.rint(flow.destinations(forward)).astype(int).transpose(2, 0, 1)
    inside = np.flatnonzero((x >= 0) & (x < depth.shape[1]) & (y >= 0) & (y < depth.shape[0]))
    order = inside[np.argsort(-depth.flat[inside])]  # so that the nearest is written last
    back = np.full_like(forward, np.nan)
    back[y.flat[order], x.flat[order]] = -forward.reshape(-1, 2)[order]
    return back[tuple(ndimage.distance_transform_edt(np.isnan(back[..., 0]), None, False, True))]


def add_exact_flow(source: Path) -> None:
    """Adds a method "exact", which knows rendered frames by their pixels."""
    known: dict[tuple[int, int], Path] = {}
    for clip in find_clips(source):
        photos = [files[0] for files in clip.frames]
        keys = [hash(cv2.cvtColor(read_image(p), cv2.COLOR_RGB2GRAY).tobytes()) for p in photos]
        known |= dict(zip(itertools.pairwise(keys), photos, strict=False))

    def exact(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pair = hash(first.tobytes()), hash(second.tobytes())
        photo = known.get(pair) or known[pair[::-1]]
        flows, depths = (photo.parents[1] / k / f"{photo.stem}.tif" for k in ("flow", "depth"))
        forward = tifffile.imread(flows).transpose(1, 2, 0).copy()
        return forward if pair in known else inverted(forward, read_map(depths))

    flow.METHODS["exact"] = exact


def field(unary: np.ndarray, both: np.ndarray, pairs: np.ndarray, coupling: float) -> np.ndarray:
    """Returns the MRF's result if a pair's odds weigh only the state in which both are on."""
    potentials = np.zeros((len(pairs), 2, 2))
    potentials[:, 1, 1] = coupling * special.logit(both.clip(0.01, 0.99))
    return mrf.marginals(unary, pairs, potentials)


def with_shuffled_flow(examples: Examples) -> Examples:
    """Returns examples in which each edgelet has another's flow features, as a control."""
    inputs = examples.edgelets.inputs.copy()
    is_flow = np.char.startswith(examples.names, "flow/")
    inputs[:, is_flow] = np.random.default_rng(0).permutation(inputs[:, is_flow])
    return examples._replace(edgelets=examples.edgelets._replace(inputs=inputs))


def findings(frames: list[StoredFrame], folds: list[int]) -> Iterator[str]:
    """Trains without `folds`, and scores single frames of those."""
    trainer = Trainer(frames, [], Recipe())
    held_out = [frame for frame in frames if frame.fold in folds]
    examples, geometry = trainer.examples(held_out), trainer.geometry(held_out)
    sets = {"appearance + shuffled flow": with_shuffled_flow(examples.select(SETS[1]))}
    sets |= {" + ".join(each): examples.select(each) for each in SETS}
    classifiers = {name: trainer.classifier(own) for name, own in sets.items()}
    tallies: dict[str, Tally] = collections.defaultdict(Tally)
    cues, guesses = [], []
    for frame in held_out:
        analysis, truth = frame.load()
        edgelets, pairs = analysis.edgelets, analysis.edgelets.pairs
        features = all_features(analysis, geometry(analysis.descriptors) if geometry else None)
        targets, lengths = edgelet_targets(edgelets, truth)
        cues.append([targets > 0.5, lengths, *(features[f"flow/{name}"] for name in CUES)])
        found, unsettled = {}, np.full(len(targets), np.nan)
        for name, classify in classifiers.items():
            found[name], both = classify(features, pairs, np.isnan(unsettled))
        unary, true_pairs = found[name], (targets[pairs] > 0.5).all(1).astype(float)
        guesses.append([both, unary[pairs].min(1)])
        for coupling in COUPLINGS:
            found[f"MRF at {coupling}"] = infer(unary, both, pairs, unsettled, coupling)
            found[f"odds alone at {coupling}"] = field(unary, both, pairs, coupling)
            found[f"the true pairs' odds at {coupling}"] = field(unary, true_pairs, pairs, coupling)
        score = FrameScorer(truth, None)
        for name, values in found.items():
            tallies[name] += score(paint(edgelets, values), None)
    yield from (f"F1, {name}: {tally.summary()['f1']:.3f}" for name, tally in tallies.items())
    yield f"A pair against its weaker edgelet: r = {np.corrcoef(np.hstack(guesses))[0, 1]:.2f}"
    is_true, weights, *columns = np.hstack(cues)
    for name, own in zip(CUES, columns, strict=True):
        yield f"AUC of {name} alone: {roc_auc_score(is_true, own, sample_weight=weights):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="labelled videos of at most 480×360 pixels")
    parser.add_argument("--exact", action="store_true", help="use rendered clips' own flow")
    parser.add_argument("--truth", choices=("drawn", "grouped"), default="drawn")
    parser.add_argument("--folds", type=int, nargs="+", default=[0, 1], help="to hold out")
    args = parser.parse_args()
    if args.exact:
        add_exact_flow(args.source)
    settings = Settings(flow="exact" if args.exact else "dis")
    builder = tfds_builders.prepare("video", str(args.source), "")
    assert isinstance(builder, Video)
    with tempfile.TemporaryDirectory() as folder:
        frames = [*store_frames(builder.frames(), Path(folder), settings, None, args.truth)]
        print(*findings(frames, args.folds), sep="\n")


if __name__ == "__main__":
    main()
