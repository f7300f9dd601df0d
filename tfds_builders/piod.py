"""The PASCAL Instance Occlusion Dataset."""

from pathlib import Path

from doob_jax.data.files import files_by_stem, read_ids
from tfds_builders.labelled import LabelledImageBuilder
from tfds_builders.sources import Listing


class Piod(LabelledImageBuilder):
    """PIOD (Wang and Yuille 2016): object boundaries and their orientations in PASCAL VOC 2010."""

    HOMEPAGE = "https://github.com/pengwangucla/DOC"
    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
PIOD needs two downloads:
  images  http://host.robots.ox.ac.uk/pascal/VOC/voc2010/VOCtrainval_03-May-2010.tar
  labels  https://drive.google.com/file/d/0B7DaWBKShuMBSkZ6Mm5RVmg5ck0/view
Unpack them into one folder, so that it holds:
  JPEGImages/<id>.jpg
  Data/<id>.mat
  val_doc_2010.txt"""

    @classmethod
    def list_source(cls, source: Path) -> Listing:
        labels = files_by_stem(cls.locate(source, "Data"), {".mat"})
        images = cls.locate(source, "JPEGImages", "VOC2010/JPEGImages")
        test_list = cls.locate(source, "val_doc_2010.txt")
        test_ids = set(read_ids(test_list))
        if absent := sorted(test_ids - labels.keys()):
            raise cls.missing(f"{test_list}: lists {absent[0]}, which has no file in Data")
        items = cls.pair(labels, images)
        return {
            "train": [item for item in items if item.id not in test_ids],
            "test": [item for item in items if item.id in test_ids],
        }
