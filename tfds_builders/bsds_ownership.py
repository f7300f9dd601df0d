"""The BSDS ownership data set."""

from pathlib import Path

from doob_jax.datasets import layouts
from tfds_builders.labelled import LabelledImageBuilder
from tfds_builders.sources import Listing


class BsdsOwnership(LabelledImageBuilder):
    """200 BSDS images (Martin et al. 2001), each with two figure/ground annotations.

    Labels by Ren, Fowlkes and Malik (2006), as orientations by Wang and Yuille (2016).
    """

    HOMEPAGE = "https://github.com/pengwangucla/DOC"
    MANUAL_DOWNLOAD_INSTRUCTIONS = """\
BSDS ownership needs two downloads:
  images  http://www.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/segbench/BSDS300-images.tgz
  labels  https://drive.google.com/open?id=0B7DaWBKShuMBd3Z0Vmk3UkZxcUU
Unpack them into one folder, so that it holds:
  BSDS300/images/train/<id>.jpg
  trainfg/<id>.mat
  testfg/<id>.mat"""

    @classmethod
    def list_source(cls, source: Path) -> Listing:
        return cls.listing(source, layouts.bsds_ownership(source))
