"""Pairing a folder of predictions with a data set's truth."""

import collections
import itertools
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doob_jax.data.annotations import ANNOTATION_SUFFIXES, Annotation, label_files, read_annotations
from doob_jax.data.files import id_key, list_files, list_folders
from doob_jax.data.images import IMAGE_SUFFIXES
from doob_jax.data.predictions import (
    ARRAY_SUFFIXES,
    find_predictions,
    read_for_scoring,
    stored_boundary,
)
from doob_jax.datasets import layouts
from doob_jax.errors import UserError
from doob_jax.evaluation.evaluator import Evaluator
from doob_jax.evaluation.matching.problem import Problem


class Case(NamedTuple):
    """One image's files."""

    name: str
    prediction: Path
    truth: Path
    photos: Path | None = None  # the folder where the data set has its photo
    more_truth: tuple[Path, ...] = ()  # other annotators' files

    def read_truth(self) -> list[Annotation]:
        """Returns every annotator's labels."""
        return [each for path in (self.truth, *self.more_truth) for each in read_annotations(path)]

    def add_to(
        self,
        evaluator: Evaluator,
        full_scale: float | None = None,
        keep: Callable[[Problem], object] | None = None,
    ) -> None:
        """Scores the image. `read_prediction` and `Evaluator.add` describe the options."""
        truth, source = self.read_truth(), str(self.prediction)
        with evaluator.room_for(truth):
            maps, delivered = read_for_scoring(self.prediction, full_scale)
            evaluator.add(self.name, *maps, truth, delivered=delivered, source=source, keep=keep)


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
        return Pairing([_case([entry], [predictions])], None, 0)
    entries, chosen_by = _choose_truth(truth, id_list)
    predictions = _inner(predictions)
    found = {id_key(name): paths for name, paths in find_predictions(predictions).items()}
    if not found:
        raise UserError(f"{predictions}: holds no predictions (.npz, .mat, .npy or pictures)")
    images = _by_image(entries, found)
    if absent := [own[0].labels for name, own in images.items() if name not in found]:
        hint = "" if chosen_by else "; to score some of the images only, list them with --ids"
        names = _some([path.name for path in absent])
        folder = absent[0].parent
        raise UserError(f"{predictions}: holds no prediction for {names} in {folder}{hint}")
    cases = [_case(own, found[name]) for name, own in images.items()]
    return Pairing(cases, chosen_by, len(set().union(*found.values())) - len(cases))


def usual_protocol(cases: Sequence[Case]) -> str:
    """Returns "doobnet" for truth with orientations, and "bsds" for truth without."""
    for case in cases:
        for boundary, theta in case.read_truth():
            if theta is None:
                return "bsds"
            if not np.isnan(theta[boundary]).all():
                return "doobnet"
    return "bsds"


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


def check_scale(cases: Sequence[Case]) -> None:
    """Refuses integer maps that all stay far below their type's range, as 12 bits in 16 do."""
    peak, bits = 0, 0
    for case in cases:
        values = stored_boundary(case.prediction)
        if values.dtype.kind != "u" or values.itemsize > 2 or not values.size:
            return
        peak, bits = max(peak, int(values.max())), 8 * values.itemsize
        if peak >= (2 if bits == 8 else 1 << 14):
            return
    used = peak.bit_length() if peak < 2 else max(8, (peak.bit_length() + 1) // 2 * 2)
    is_mask = peak == 1 and cases[0].prediction.suffix.lower() in ARRAY_SUFFIXES
    if peak and not is_mask and (used < 14 or peak > 0.9 * 2**14):
        raise UserError(
            f"{cases[0].prediction}: no value here or in the other predictions is above {peak:,}, "
            f"where a certain boundary is {2**bits - 1:,}; if they are {used}-bit data, pass "
            f"--full-scale {2**used - 1}, and if they are only faint, --full-scale {2**bits - 1}"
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


def _by_image(
    entries: list[layouts.Entry], predicted: Collection[str]
) -> dict[str, list[layouts.Entry]]:
    """Groups labels by image. The predictions' ids show how annotators' pictures are named."""
    plain = {id_key(entry.id): [entry] for entry in entries}
    if plain.keys() <= set(predicted):
        return plain
    files = [entry._replace(labels=path) for entry in entries for path in label_files(entry.labels)]
    namings: list[Callable[[Path], str]] = [
        lambda path: path.absolute().parent.name,  # a/1.png
        lambda path: path.stem,  # 1/a.png
        lambda path: re.sub(r"[-_. ][A-Za-z]*\d+$", "", path.stem),  # a_1.png
    ]
    for name_of in namings:
        images = collections.defaultdict(list)
        for entry in files:
            name = id_key(name_of(entry.labels))
            images[name].append(entry._replace(id=name))
        if images.keys() <= set(predicted):
            return images
    return plain


def _inner(folder: Path) -> Path:
    """Steps into the extra folder that unpacking an archive can leave."""
    if list_files(folder, ARRAY_SUFFIXES | IMAGE_SUFFIXES):
        return folder
    inside = list_folders(folder)
    return inside[0] if len(inside) == 1 else folder


def _case(entries: list[layouts.Entry], predictions: list[Path]) -> Case:
    (name, truth, photos), *others = entries
    if len(predictions) > 1:
        raise UserError(f"{predictions[0]} and {predictions[1].name} share an id; keep one of them")
    if predictions[0].exists() and truth.exists() and predictions[0].samefile(truth):
        raise UserError(f"{truth}: is given as both the prediction and the truth")
    return Case(id_key(name), predictions[0], truth, photos, tuple(each.labels for each in others))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
