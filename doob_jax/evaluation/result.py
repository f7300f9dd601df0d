"""What an evaluation found."""

import dataclasses
import functools
from typing import Any

import numpy as np

from doob_jax.evaluation import scores
from doob_jax.evaluation.matching.counts import Counts
from doob_jax.evaluation.protocols import Protocol
from doob_jax.evaluation.scores import Curve, Point

SUMMARIES = ("ods", "ois", "ap")
# What was done with a map: by the evaluator or `doob predict`, for being thin, or as asked.
TREATMENTS = ("suppressed", "already_thin", "as_given")
RESAMPLES = 1000


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """Every image's counts, from which all scores follow."""

    protocol: Protocol
    matcher: str  # "host" or "device"
    names: tuple[str, ...]
    counts: np.ndarray  # [images, 9, thresholds], in the order of `Counts`
    oriented: bool  # whether predictions and truth both have orientations
    maps: dict[str, int]  # how many had each of `TREATMENTS`
    angles: str  # the convention that the angles were taken in

    @property
    def curves(self) -> dict[str, Curve]:
        """The curves over all images; only `boundary` without orientations."""
        total = self.counts.sum(axis=0)
        return {
            name: Curve(self.protocol.levels, *scores.rates(total, name))
            for name in (scores.CURVES if self.oriented else scores.CURVES[:1])
        }

    @property
    def scored(self) -> tuple[str, ...]:
        """The curves that `metrics` summarises."""
        return scores.SCORED if self.oriented else scores.SCORED[:1]

    @property
    def headline(self) -> str:
        """The curve that papers rank by."""
        return "occlusion" if self.oriented else "boundary"

    @property
    def best_threshold(self) -> float:
        """The threshold of the headline curve's ODS."""
        return self.curves[self.headline].best().threshold

    def metrics(self) -> dict[str, Any]:
        """Returns ODS, OIS and AP of each scored curve, the number of images and the protocol."""
        everything = np.ones((1, len(self.names)))
        return {
            **{
                curve: dict(
                    zip(SUMMARIES, self._summarise(curve, everything)[0].tolist(), strict=True)
                )
                for curve in self.scored
            },
            "images": len(self.names),
            "protocol": {**dataclasses.asdict(self.protocol), "matcher": self.matcher},
            "maps": self.maps,
            **({"angles": self.angles} if self.oriented else {}),
        }

    def per_image(self, curve: str) -> list[Point]:
        """Returns each image's best point on `curve`, in the order of `names`."""
        levels = self.protocol.levels
        return [Curve(levels, *scores.rates(counts, curve)).best() for counts in self.counts]

    def ranked(self) -> list[tuple[str, Point]]:
        """Returns every image's point on the headline curve at `common_level`, worst first.

        Images with no truth to find come last.
        """
        counts = self.counts[..., self.common_level, None]
        threshold = float(self.protocol.levels[self.common_level])
        recall, precision = (each[:, 0] for each in scores.rates(counts, self.headline))
        rows = np.stack([recall, precision, scores.f_measure(recall, precision)], axis=1).tolist()
        totals = Counts(*counts[..., 0].T)
        truth = totals.judged_truth if self.oriented else totals.total_truth
        order = sorted(range(len(rows)), key=lambda index: (not truth[index], rows[index][2]))
        return [(self.names[index], Point(threshold, *rows[index])) for index in order]

    @property
    def common_level(self) -> int:
        """The index of the one threshold that is best for all images together."""
        curve = self.curves[self.headline]
        return int(scores.f_measure(curve.recall, curve.precision).argmax())

    @functools.cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """The 95% interval of each score, from a seeded bootstrap over images."""
        images = len(self.names)
        weights = np.random.default_rng(0).multinomial(images, [1 / images] * images, RESAMPLES)
        found = {}
        for curve in self.scored:
            ends = np.percentile(self._summarise(curve, weights.astype(float)), [2.5, 97.5], axis=0)
            found[curve] = dict(zip(SUMMARIES, ends.T.tolist(), strict=True))
        return found

    def _summarise(self, curve: str, weights: np.ndarray) -> np.ndarray:
        return scores.summarise(self.counts, self.protocol.levels, curve, weights)
