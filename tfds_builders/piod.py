"""The PASCAL Instance Occlusion Dataset."""

from pathlib import Path

from doob_jax.datasets import layouts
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
        return cls.listing(source, layouts.piod(source))
