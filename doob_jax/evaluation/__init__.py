"""Scoring boundaries and their orientations, under the field's two protocols."""

from doob_jax.data.annotations import Annotation
from doob_jax.evaluation.evaluator import Evaluator
from doob_jax.evaluation.result import Result
from doob_jax.evaluation.result_files import write_result

__all__ = ["Annotation", "Evaluator", "Result", "write_result"]
