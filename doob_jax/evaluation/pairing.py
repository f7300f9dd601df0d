"""Pairing a folder of predictions with a data set's truth."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

from doob_jax.data.annotations import ANNOTATION_SUFFIXES, read_annotations
from doob_jax.data.files import id_key, list_files, list_folders
from doob_jax.data.images import IMAGE_SUFFIXES
from doob_jax.data.predictions import find_predictions, read_for_scoring, read_prediction
from doob_jax.datasets import layouts
from doob_jax.errors import UserError
from doob_jax.evaluation.evaluator import Evaluator, prepare
from doob_jax.evaluation.matching.counts import Counts
from doob_jax.evaluation.matching.problem import Problem
from doob_jax.evaluation.protocols import Protocol
from doob_jax.evaluation.result import Result


class Case(NamedTuple):
    """One image's files."""

    name: str
    prediction: Path
    truth: Path
    photos: Path | None = None  # the folder where the data set has its photo

    def pose(self, protocol: Protocol) -> Problem:
        """Returns the image's matching problem."""
        maps, is_thin = read_for_scoring(self.prediction)
        return prepare(protocol, *maps, read_annotations(self.truth), is_thin)

    def add_to(self, evaluator: Evaluator) -> None:
        """Scores the image."""
        truth = read_annotations(self.truth)
        with evaluator.room_for(truth):
            maps, is_thin = read_for_scoring(self.prediction)
            evaluator.add(self.name, *maps, truth, suppressed=is_thin, source=str(self.prediction))


class Pairing(NamedTuple):
    """The images to score, and how they were found."""

    cases: list[Case]
    id_list: Path | None  # the list that chose them
    unscored: int  # predictions that are not among them


def pair_files(predictions: Path, truth: Path, id_list: Path | None = None) -> Pairing:
    """Finds a prediction for every true image, or for those in `id_list`.

    `truth` is a folder of labels or a data set's root, which stands for its test split. The two
    may also be single files.
    """
    if predictions.is_file() or truth.is_file():
        if predictions.is_dir() or truth.is_dir():
            raise UserError(f"{predictions} and {truth} must both be folders, or both be files")
        entry = layouts.Entry(truth.stem, truth, layouts.images_for(truth.parent))
        return Pairing([_case(entry, [predictions])], None, 0)
    entries, chosen_by = _choose_truth(truth, id_list)
    predictions = _inner(predictions)
    found = {id_key(name): paths for name, paths in find_predictions(predictions).items()}
    if not found:
        raise UserError(f"{predictions}: holds no predictions (.npz, .mat, .npy or .png)")
    if absent := [entry.labels for entry in entries if id_key(entry.id) not in found]:
        hint = "" if chosen_by else "; to score some of the images only, list them with --ids"
        names = _some([path.name for path in absent])
        folder = absent[0].parent
        raise UserError(f"{predictions}: holds no prediction for {names} in {folder}{hint}")
    cases = [_case(entry, found[id_key(entry.id)]) for entry in entries]
    return Pairing(cases, chosen_by, len(set().union(*found.values())) - len(cases))


def usual_protocol(case: Case) -> str:
    """Returns the protocol that the truth's data set is scored under."""
    is_bsds500 = (
        case.truth.suffix.lower() == ".mat" and read_annotations(case.truth)[0].theta is None
    )
    return "bsds" if is_bsds500 else "doobnet"


def find_photos(cases: list[Case], folder: Path | None = None) -> dict[str, Path]:
    """Returns by id the photos in `folder`, or else those that the data set has."""
    own = {case.photos for case in cases if case.photos and case.photos.is_dir()}
    files = (list_files(each, IMAGE_SUFFIXES) for each in ([folder] if folder else sorted(own)))
    truth = {case.truth for case in cases}
    return {id_key(path.stem): path for path in itertools.chain(*files) if path not in truth}


def check_output(out: Path, cases: list[Case], photos: dict[str, Path]) -> None:
    """Refuses an `out` where plots would land among pictures that are inputs."""
    for path in (cases[0].prediction, cases[0].truth, *list(photos.values())[:1]):
        if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.resolve() == out.resolve():
            raise UserError(f"{out}: holds inputs, such as {path.name}; choose another --out")


def check_scale(result: Result, cases: list[Case]) -> None:
    """Refuses PNGs that are all too dark to score, as masks of 0 and 1 are."""
    first = cases[0].prediction
    if first.suffix.lower() == ".png" and not Counts(*result.counts.sum(axis=0)).total_pred.any():
        for case in cases:
            if 0 < read_prediction(case.prediction).boundary.max() < result.protocol.levels[0]:
                raise UserError(
                    f"{case.prediction}: no pixel here or in the other predictions reaches the "
                    "lowest threshold; a certain boundary is 255 in 8 bits, and 65535 in 16"
                )


def label(folder: Path, depth: int = 1) -> str:
    """Returns the last `depth` names of a folder's path, as printable text."""
    return id_key(Path(*Path(os.path.abspath(folder)).parts[-depth:]).as_posix())


def _choose_truth(truth: Path, id_list: Path | None) -> tuple[list[layouts.Entry], Path | None]:
    """Returns the images to score, and the id list that chose them if one did."""
    if not (layout := layouts.resolve(truth)):
        raise UserError(
            f"{truth}: holds no truth ({', '.join(sorted(ANNOTATION_SUFFIXES))}), "
            "nor testfg/, Data/, groundTruth/ or labels/ with any"
        )
    if id_list is None and layout.listed_by and not layout.test:
        raise UserError(f"{layout.listed_by}: leaves no image to test on; choose some with --ids")
    if id_list is None:
        return layout.test or layout.train, layout.listed_by
    known = {id_key(entry.id): entry for entry in (*layout.left_out, *layout.train, *layout.test)}
    names = layouts.listed_ids(id_list)
    if absent := [name for name in names if name not in known]:
        raise UserError(f"{id_list}: {truth} holds no truth for {_some(absent)}")
    return [known[name] for name in names], id_list


def _inner(folder: Path) -> Path:
    """Steps into the extra folder that unpacking an archive can leave."""
    if list_files(folder, ANNOTATION_SUFFIXES | {".npy", ".npz"}):
        return folder
    inside = list_folders(folder)
    return inside[0] if len(inside) == 1 else folder


def _case(entry: layouts.Entry, predictions: list[Path]) -> Case:
    name, truth, photos = entry
    if len(predictions) > 1:
        raise UserError(f"{predictions[0]} and {predictions[1].name} share an id; keep one of them")
    if predictions[0].exists() and truth.exists() and predictions[0].samefile(truth):
        raise UserError(f"{truth}: is given as both the prediction and the truth")
    return Case(id_key(name), predictions[0], truth, photos)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
