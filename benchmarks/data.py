"""Building a data set of PIOD's size, and the input pipeline's rate on one core."""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Row, main, time_doob
from tests.piod_files import write_example

SIZES = (1_010, 10_100)
_DISTINCT = 50  # generated examples; the others are links to them
_UPDATES = 30


def run(data: Path) -> list[Row]:
    """Times `doob prepare` on generated files in PIOD's layout, and crops from BSDS ownership."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for size in SIZES for row in _building(Path(folder, str(size)), size)]
        return rows + _pipeline(data / "bsds_ownership", Path(folder))


def _building(folder: Path, size: int) -> list[Row]:
    source = folder / "PIOD"
    for number in range(size):
        if number < _DISTINCT:
            write_example(source, str(number), 375, 500, fragments=number % 12, seed=number)
        else:
            for part in "JPEGImages/{}.jpg", "Data/{}.mat":
                (source / part.format(number)).hardlink_to(source / part.format(number % _DISTINCT))
    (source / "val_doc_2010.txt").write_text("\n".join(map(str, range(size * 925 // 10_100))))
    command = "prepare", "piod", "--source", source, "--data-dir", folder / "built"
    built, reopened = time_doob(*command), time_doob(*command)
    shutil.rmtree(folder)
    name = f"doob prepare piod, {size:,} generated 500×375 images"
    return [
        Row(name, built.seconds),
        Row(f"{name}, peak memory", built.peak_megabytes, "MB"),
        Row(f"{name}, already built", reopened.seconds),
    ]


def _pipeline(source: Path, data_dir: Path) -> list[Row]:
    """Counts processor time over all threads, so the rate is that of one core."""
    # Imported only now: on Linux a child's peak memory is never below its parent's.
    import cv2

    import tfds_builders
    from doob_jax.datasets.augment import Augmentation
    from doob_jax.datasets.pipeline import Layout, TrainingSet, annotated_items, batches
    from doob_jax.training.config import load_config

    cv2.setNumThreads(1)
    split = tfds_builders.open_split(
        tfds_builders.prepare("bsds_ownership", source, data_dir), "train"
    )
    labelled = [(i, j) for i, count in enumerate(split.annotation_counts) for j in range(count)]
    layout = Layout(accumulate=3, batch_size=5, rows=range(5))
    rows = []
    for name in "piod", "bsds", "bsds_fast":
        config = load_config(name)
        augmentation = Augmentation(**config.data.augment)
        items = annotated_items(split, labelled)
        training_set = TrainingSet(items, augmentation, config.model.area or 0)
        start = time.process_time()
        stream = batches(training_set, layout, 0, _UPDATES)
        crops = sum(batch["valid"][..., 0, 0].size for batch in stream)
        rate = crops / (time.process_time() - start)
        rows.append(Row(f"input pipeline, one core, {name} config's crops", rate, "images/s"))
    return rows


if __name__ == "__main__":
    main(run)
