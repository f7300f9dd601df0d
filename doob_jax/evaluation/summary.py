"""A result without its images: what is plotted and tabulated, for ours and for published ones."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from doob_jax.evaluation.result import SUMMARIES, Result
from doob_jax.evaluation.scores import SCORED, Curve


@dataclasses.dataclass(frozen=True)
class Summary:
    """A method's curves, and as much of its metrics.json as is known."""

    name: str
    curves: dict[str, Curve]
    metrics: dict[str, Any]

    @classmethod
    def of(cls, result: Result, name: str) -> "Summary":
        """Summarises a result of ours."""
        return cls(name, result.curves, {**result.metrics(), "intervals": result.intervals})

    def score(self, curve: str, kind: str) -> float | None:
        """Returns "ods", "ois" or "ap" of a curve, if known."""
        return self.metrics.get(curve, {}).get(kind)

    def ods(self, curve: str) -> float:
        """Returns a curve's ODS as it was stated, or else as its points give it."""
        return self.score(curve, "ods") or self.curves[curve].best().f

    def cell(self, curve: str, kind: str) -> str:
        """Returns a score as text, with its 95% interval if it has one."""
        if (score := self.score(curve, kind)) is None:
            return ""
        interval = self.metrics.get("intervals", {}).get(curve, {}).get(kind)
        has_spread = interval and self.metrics["images"] > 1
        return f"{score:.4f}" + (" ({:.3f} to {:.3f})".format(*interval) if has_spread else "")

    @property
    def is_ours(self) -> bool:
        """Whether this tool scored it."""
        return "protocol" in self.metrics

    @property
    def conditions(self) -> str:
        """How it was scored; empty if that is not recorded."""
        if not self.is_ours:
            return ""
        maps = self.metrics.get("maps", {})
        done = "with suppression" if self.metrics["protocol"]["suppress"] else "no suppression"
        if thin := maps.get("already_thin"):
            done += f" but for {thin:,} thin" if maps["suppressed"] else ": the maps are thin"
        return f"{self._settings}, {done}"

    @property
    def basis(self) -> tuple[str, bool]:
        """What must be the same for scores to compare: the settings, and whether maps are thin."""
        protocol, maps = self.metrics["protocol"], self.metrics.get("maps", {})
        return self._settings, bool(protocol["suppress"] or maps.get("already_thin"))

    @property
    def _settings(self) -> str:
        protocol, images = self.metrics["protocol"], self.metrics["images"]
        return (
            f"{images:,} image{'s' * (images > 1)}, {protocol['name']} protocol, "
            f"{protocol['thresholds']} thresholds, tolerance {protocol['tolerance']:g}"
        )

    def table(self) -> list[list[str]]:
        """Returns a row for each curve, under a head."""
        return _table("", {curve: (self, curve) for curve in SCORED if curve in self.metrics})


def by_ods(summaries: Sequence[Summary], curve: str) -> list[Summary]:
    """Returns the methods that have `curve`, the best first."""
    having = [summary for summary in summaries if curve in summary.curves]
    return sorted(having, key=lambda summary: -summary.ods(curve))


def ranking(summaries: Sequence[Summary], curve: str) -> list[list[str]]:
    """Returns a row for each method that has `curve`, best ODS first, under a head."""
    return _table(curve, {summary.name: (summary, curve) for summary in by_ods(summaries, curve)})


def _table(corner: str, rows: dict[str, tuple[Summary, str]]) -> list[list[str]]:
    body = [
        [label, *(summary.cell(curve, kind) for kind in SUMMARIES)]
        for label, (summary, curve) in rows.items()
    ]
    return [[corner, *map(str.upper, SUMMARIES)], *body]
