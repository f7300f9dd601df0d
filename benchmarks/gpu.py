"""One step of `gpu.sh`."""

import importlib.util
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import GPU_MODE, IS_REHEARSAL, Row

STEPS = ("check", "update", "forward", "matcher", "input", "tables")
_TINY = (
    *("train.steps=1", "train.batch_size=1", "train.accumulate=1", "train.pretrained="),
    *("data.augment.crop=32", "data.validation=0", "model.area=1024", "eval.limit=1"),
    "optimiser.learning_rate=1e-12",  # statistics of so few pixels give huge gradients
)


def check() -> None:
    """Names the hardware, and stops at once if a later step could only fail."""
    import jax
    import torch

    if not IS_REHEARSAL and not (jax.default_backend() == "gpu" and torch.cuda.is_available()):
        sys.exit("JAX and PyTorch must both see a GPU; without one, run the rehearsal")
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, PyTorch {torch.__version__}")
    if not importlib.util.find_spec("edgeval_cu"):
        print("edgeval is not installed, so the matcher has no peer", file=sys.stderr)


def input_wait(source: Path) -> list[Row]:
    """Reads the last figures that a short run of the paper's recipe shows."""
    keys = _TINY if IS_REHEARSAL else ("train.steps=300", "train.log_every=100", "eval.limit=1")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "doob_jax.main", "--config=bsds", f"--workdir={folder}"]
        command += _as_overrides((*keys, f"data.source={source}", "eval.test=False"))
        run = subprocess.run(command, capture_output=True, text=True)
    print(run.stderr, file=sys.stderr)
    run.check_returncode()
    share = re.findall(r"input_wait=(\d+)%", run.stderr)[-1]
    return [Row("`doob train --config bsds`, time spent waiting for input", float(share), "%")]


def _as_overrides(keys: tuple[str, ...]) -> list[str]:
    return [f"--config.{key}" for key in keys]


def main() -> None:
    parser = measure.data_parser(__doc__)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--alone", action="store_true", help="time no peer")
    parser.add_argument("--out", type=Path, help="for the runs behind the tables")
    args = parser.parse_args()
    if not GPU_MODE:
        parser.error("run benchmarks/gpu.sh")
    source = args.data / "bsds_ownership"
    match args.step:
        case "check":
            check()
        case "tables":
            from doob_jax.reproduce import ablations

            keys = (f"data.source={source}", *(_TINY if IS_REHEARSAL else ()))
            print(ablations("bsds", args.out, _as_overrides(keys)))
        case "input":
            print(measure.table(input_wait(source)))
        case "matcher":
            from benchmarks.evaluation import on_gpu

            print(measure.table(on_gpu(args.data)))
        case _:
            from benchmarks import networks, prediction, training

            if args.alone:
                networks.PEER_MODES.clear()
            rows = training.update_rows if args.step == "update" else prediction.network_rows
            print(measure.table(rows()))


if __name__ == "__main__":
    main()
