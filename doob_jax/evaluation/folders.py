"""Pairing a folder of predictions with a data set's truth."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

from doob_jax.data.annotations import ANNOTATION_SUFFIXES, Annotation, read_annotations
from doob_jax.data.files import files_by_stem, list_files, list_folders, read_ids
from doob_jax.data.images import IMAGE_SUFFIXES
from doob_jax.data.predictions import Maps, find_predictions, read_prediction
from doob_jax.errors import UserError
from doob_jax.evaluation.counts import Counts
from doob_jax.evaluation.evaluator import Evaluator
from doob_jax.evaluation.protocols import Protocol
from doob_jax.evaluation.result import Result


class _Layout(NamedTuple):
    """Where a data set keeps its test split, from its root."""

    truth: str
    photos: str
    test_lists: tuple[str, ...] = ()  # where `truth` holds the training split too


_PIOD = _Layout("Data", "JPEGImages", ("val_doc_2010.txt",))
_LAYOUTS = (
    _Layout("testfg", "BSDS300/images/train"),
    _PIOD,
    _Layout("BSDS500/data/groundTruth/test", "BSDS500/data/images/test"),
    _Layout("data/groundTruth/test", "data/images/test"),
    _Layout("groundTruth/test", "images/test"),
    _Layout("test/labels", "test/images"),
    _Layout("labels/test", "images/test"),
    _Layout("val/labels", "val/images"),
    _Layout("labels/val", "images/val"),
    _Layout("labels", "images", ("test.txt", "val.txt")),
    _Layout("groundTruth", "images", ("test.txt", "val.txt")),
    _Layout("test", "../images/test"),
)


class Case(NamedTuple):
    """One image's files."""

    name: str
    prediction: Path
    truth: Path

    def read(self, protocol: Protocol) -> tuple[Maps, list[Annotation]]:
        """Returns the prediction as `protocol` expects it, and the truth."""
        maps = read_prediction(self.prediction, suppressed=not protocol.suppress)
        return maps, read_annotations(self.truth)

    def add_to(self, evaluator: Evaluator) -> None:
        """Scores the image."""
        maps, truth = self.read(evaluator.protocol)
        evaluator.add(self.name, *maps, truth, source=str(self.prediction))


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
        return Pairing([_case(truth.stem, [predictions], truth)], None, 0)
    folder, test_list = _locate_truth(truth)
    id_list = id_list or test_list
    labels = {_key(name): path for name, path in _label_files(folder).items()}
    names = list(labels) if id_list is None else [*dict.fromkeys(map(_key, read_ids(id_list)))]
    if not names:
        raise UserError(f"{id_list}: lists no id")
    if absent := [name for name in names if name not in labels]:
        raise UserError(f"{id_list}: {folder} holds no truth for {_some(absent)}")

    predictions = _inner(predictions)
    found = {_key(name): paths for name, paths in find_predictions(predictions).items()}
    if not found:
        raise UserError(f"{predictions}: holds no predictions (.npz, .mat, .npy or .png)")
    if absent := [labels[name].name for name in names if name not in found]:
        hint = "" if id_list else "; to score some of the images only, list them with --ids"
        raise UserError(f"{predictions}: holds no prediction for {_some(absent)} in {folder}{hint}")
    cases = [_case(name, found[name], labels[name]) for name in names]
    return Pairing(cases, id_list, len(set().union(*found.values())) - len(cases))


def usual_protocol(case: Case) -> str:
    """Returns the protocol that the truth's data set is scored under."""
    is_bsds500 = (
        case.truth.suffix.lower() == ".mat" and read_annotations(case.truth)[0].theta is None
    )
    return "bsds" if is_bsds500 else "doobnet"


def find_photos(truth: Path, folder: Path | None = None) -> dict[str, Path]:
    """Returns by id the photos in `folder`, or else those that lie with the labels in `truth`."""
    truth = truth.absolute()
    for layout in _LAYOUTS:
        if folder is None and truth.match(layout.truth):
            beside = truth.parents[layout.truth.count("/")] / layout.photos
            folder = beside if beside.is_dir() else None
    return {_key(path.stem): path for path in list_files(folder, IMAGE_SUFFIXES)} if folder else {}


def check_output(out: Path, cases: list[Case], photos: dict[str, Path]) -> None:
    """Refuses an `out` that is a file, or where plots would land among pictures that are inputs."""
    for path in (cases[0].prediction, cases[0].truth, *list(photos.values())[:1]):
        if path.suffix.lower() in IMAGE_SUFFIXES and path.parent.resolve() == out.resolve():
            raise UserError(f"{out}: holds inputs, such as {path.name}; choose another --out")
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file, and --out must be a folder")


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
    return _key(Path(*Path(os.path.abspath(folder)).parts[-depth:]).as_posix())


def _locate_truth(given: Path) -> tuple[Path, Path | None]:
    """Returns the folder of labels, and the data set's list of test ids if it has one."""
    for root in (given, _inner(given)):
        for layout in _LAYOUTS:
            if (root / layout.truth).is_dir() and _label_files(root / layout.truth):
                return root / layout.truth, _test_list(root, layout)
        if _label_files(root):
            is_piod = root.resolve().name == _PIOD.truth
            return root, _test_list(root.resolve().parent, _PIOD) if is_piod else None
    raise UserError(
        f"{given}: holds no truth ({', '.join(sorted(ANNOTATION_SUFFIXES))}), "
        "nor testfg/, Data/, groundTruth/ or labels/ with any"
    )


def _test_list(root: Path, layout: _Layout) -> Path | None:
    return next((root / name for name in layout.test_lists if (root / name).is_file()), None)


def _label_files(folder: Path) -> dict[str, Path]:
    """Beside label files of other kinds, a PNG is a photo or a preview."""
    return files_by_stem(folder, ANNOTATION_SUFFIXES - {".png"}) or files_by_stem(folder, {".png"})


def _inner(folder: Path) -> Path:
    """Steps into the extra folder that unpacking an archive can leave."""
    if list_files(folder, ANNOTATION_SUFFIXES | {".npy", ".npz"}):
        return folder
    inside = list_folders(folder)
    return inside[0] if len(inside) == 1 else folder


def _case(name: str, predictions: list[Path], truth: Path) -> Case:
    if len(predictions) > 1:
        raise UserError(f"{predictions[0]} and {predictions[1].name} share an id; keep one of them")
    if predictions[0].exists() and truth.exists() and predictions[0].samefile(truth):
        raise UserError(f"{truth}: is given as both the prediction and the truth")
    return Case(_key(name), predictions[0], truth)


def _key(name: str) -> str:
    """Returns an id as printable text, the same however a file system spells its accents."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
