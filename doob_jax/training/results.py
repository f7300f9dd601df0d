"""What a finished run leaves: its model first, and then its scores."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import jax

from doob_jax.data.weights import FILE_NAME
from doob_jax.errors import UserError
from doob_jax.evaluation import Result
from doob_jax.evaluation.result_files import score_files, write_scores
from doob_jax.inference import weights
from doob_jax.inference.predictor import Predictor
from doob_jax.models.network import Model, Network
from doob_jax.outputs import write_text
from doob_jax.training import devices
from doob_jax.training.monitor import summary
from doob_jax.training.run_directory import RunDirectory
from doob_jax.training.scoring import score
from doob_jax.training.splits import Part

_VALIDATION, _START, _TEST_IDS = "validation", "validation/start", "test_ids.txt"
FILES = (*score_files(), *score_files(_VALIDATION), *score_files(_START), _TEST_IDS)


@dataclasses.dataclass
class Results:
    """Writes a trained network as it will be stored, and scores it on `limit` images of a part."""

    run: RunDirectory
    network: Network
    precision: str
    limit: int

    def __post_init__(self) -> None:
        variables = jax.device_put(weights.as_stored(self.network.variables, self.precision))
        self.predictor = Predictor(dataclasses.replace(self.network, variables=variables))

    def save_model(self) -> None:
        """Writes the model, in place of any earlier one and its scores."""
        self._write(self._write_model, f"model: {self.run.path / FILE_NAME}", replace=True)

    def validate(self, part: Part) -> Result:
        """Scores the model, and stores the threshold that is best for its contours."""
        result = self._score(self.predictor, part, "validation")
        self.predictor.threshold = result.best_threshold

        def write(folder: Path) -> None:
            self._write_model(folder)
            write_scores(result, folder / _VALIDATION)

        self._write(write, _line("validation", result))
        return result

    def validate_start(self, init: str, part: Part) -> None:
        """Scores the model that the run started from, to show what the run has gained."""
        start = Predictor(Network.create(weights.load_model(init), self.network.dtype))
        result = self._score(start, part, "start")
        line = _line(f"validation of {init}, where it started", result)
        self._write(lambda folder: write_scores(result, folder / _START), line)

    def test(self, part: Part) -> None:
        """Scores the model on the test images, and lists those."""
        result = self._score(self.predictor, part, "test")

        def write(folder: Path) -> None:
            write_text(folder / _TEST_IDS, "".join(f"{name}\n" for name in result.names))
            write_scores(result, folder)

        self._write(write, _line("test", result))

    def _score(self, predictor: Predictor, part: Part, label: str) -> Result:
        try:
            return score(predictor, part, self.limit, label)
        except UserError as error:
            model = self.run.path / FILE_NAME
            raise UserError(f"{model} is saved, but cannot be scored: {error}") from error

    def _write_model(self, folder: Path) -> None:
        model = Model(self.network.architecture, self.network.variables, self.predictor.threshold)
        weights.save_model(folder / FILE_NAME, model, self.precision)

    def _write(self, write: Callable[[Path], None], line: str, *, replace: bool = False) -> None:
        with devices.together():
            if self.run.writes:
                with self.run.results(replace=replace) as folder:
                    write(folder)
                print(line, flush=True)


def _line(label: str, result: Result) -> str:
    return f"{label}, {len(result.names)} image{'s' * (len(result.names) > 1)}: {summary(result)}"
