"""Runs every benchmark, each in a process of its own, and prints a table for each."""

import importlib.metadata
import os
import platform
import subprocess
import sys

from benchmarks.measure import data_parser

AREAS = ("training", "prediction", "encoders", "evaluation", "data", "video")


def main() -> int:
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=AREAS, default=AREAS, help="areas to run")
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"JAX {importlib.metadata.version('jax')}"
    )
    # JAX would otherwise reserve most of a GPU's memory, and leave the peers none.
    env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
    failed = []
    for area in args.only:
        print(f"\n## {area.capitalize()}\n", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{area}", "--data", args.data]
        if subprocess.run(command, env=env).returncode:
            failed.append(area)
    if failed:
        print(f"\nThese benchmarks failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
