"""`doob export`: writes a model as ONNX."""

import argparse
from pathlib import Path

from doob_jax.cli import batch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="fast",
        help="fast (default), best, benchmark, a weights file or a workdir",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the .onnx file")
    parser.add_argument(
        "--size",
        nargs=2,
        type=int,
        metavar=("HEIGHT", "WIDTH"),
        help="take only this size (default: any, except with a DINOv2 encoder)",
    )
    batch.add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from doob_jax.data.provenance import onnx_group
    from doob_jax.inference.export import to_onnx
    from doob_jax.inference.weights import load_model
    from doob_jax.outputs import OutputFolder, write_bytes

    model, name = load_model(args.model), args.out.name
    out = OutputFolder(args.out.parent, overwrite=args.overwrite, wait=True)
    with out, out.replacing(onnx_group(name), [name]) as staging:
        content, shape = to_onnx(model, args.size)
        write_bytes(staging / name, content)
    print(f"Wrote {args.out}, which takes uint8 RGB [{', '.join(map(str, shape))}]")
