"""What every benchmark shares: timers, the result row, and the printed table."""

import argparse
import dataclasses
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

GPU_MODE = os.environ.get("DOOB_GPU_BENCHMARK", "")  # that of `gpu.sh`, if it is what runs
IS_REHEARSAL = GPU_MODE == "rehearsal"

# A process's peak memory starts from its parent's, so a small process stands between the two.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


@dataclasses.dataclass(frozen=True)
class Row:
    """One measurement, beside a peer's where there is one.

    Attributes:
        name: What was measured, with its size, and whether cold or warm.
        value: Our figure.
        unit: Lower is better, except for rates, whose unit ends in "/s".
        peer: The peer's name and settings.
        peer_value: Its figure, in the same unit.
    """

    name: str
    value: float
    unit: str = "s"
    peer: str = ""
    peer_value: float | None = None

    @property
    def speedup(self) -> float | None:
        """How many times better than the peer we are."""
        if self.peer_value is None:
            return None
        ratio = self.peer_value / self.value
        return 1 / ratio if self.unit.endswith("/s") else ratio


class Usage(NamedTuple):
    """What a finished process took."""

    seconds: float
    peak_megabytes: float


def time_once(function: Callable[[], object]) -> float:
    """Returns the seconds that one call takes. The call must wait for its own result."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_warm(function: Callable[[], object], repeats: int = 5, warmups: int = 1) -> float:
    """Returns the median seconds a call takes, after `warmups` untimed calls."""
    for _ in range(warmups):
        function()
    return statistics.median(time_once(function) for _ in range(repeats))


def time_python(*arguments: str | Path, env: Mapping[str, str] | None = None) -> Usage:
    """Runs `python ARGUMENTS` in a new process, with `env` added to the environment."""
    command = [sys.executable, *map(str, arguments)]
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    done = subprocess.run(launcher, env={**os.environ, **(env or {})}, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr.decode(errors='replace')}")
    seconds, peak = map(float, done.stdout.split())
    return Usage(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def time_doob(*arguments: str | Path, env: Mapping[str, str] | None = None) -> Usage:
    """Runs `doob ARGUMENTS` in a new process."""
    program = "import sys; from doob_jax.cli import main; sys.exit(main())"
    return time_python("-c", program, *arguments, env=env)


def empty_caches(folder: Path) -> dict[str, str]:
    """Returns environment variables that keep compiled code in `folder`.

    With a new folder the first process is cold, as after installation, and later ones are warm.
    """
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        "NUMBA_CACHE_DIR": str(folder / "numba"),
    }


def table(rows: Iterable[Row]) -> str:
    """Formats rows as a Markdown table."""
    lines = ["| measurement | doob_jax | peer | peer's figure | ratio |", "|---|---|---|---|---|"]
    for row in rows:
        cells = [row.name, _figure(row.value, row.unit), row.peer, "", ""]
        if row.peer_value is not None:
            cells[3:] = _figure(row.peer_value, row.unit), f"{row.speedup:.2f}×"
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def data_parser(description: str | None = None) -> argparse.ArgumentParser:
    """Returns a parser with the `--data` option that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="real data, laid out as for DOOB_TEST_DATA"
    )
    return parser


def main(run: Callable[[Path], list[Row]]) -> None:
    """The command line of one benchmark module: prints the rows that `run` returns."""
    print(table(run(data_parser(run.__doc__).parse_args().data)))


def _figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
