"""Prediction beside a PyTorch DOOBNet: the networks, the Python API and the command."""

import functools
import importlib.util
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import jax
import numpy as np
import torch

import doob_jax
from benchmarks import measure, torch_doobnet
from benchmarks.measure import GPU_MODE, Row
from benchmarks.networks import (
    CALLS,
    DTYPE,
    ON_GPU,
    PEER_DEVICE,
    PEER_DTYPE,
    Compiler,
    random_images,
    random_variables,
    side_by_side,
    wait_for_peer,
)
from doob_jax.data.images import read_image
from doob_jax.data.weights import IMAGE
from doob_jax.models.doobnet import DOOBNet

SHAPES = {"quick": [(16, 384, 512)], "rehearsal": [(2, 16, 16)]}.get(
    GPU_MODE, [(1, 384, 512), (16, 384, 512) if ON_GPU else (1, 768, 1024)]
)
PHOTOS = "bsds_ownership/BSDS300/images/train"
PHOTO_SIZE = (321, 481)


def our_passes(images: np.ndarray) -> Callable[[], None]:
    """Returns a function that makes `CALLS` forward passes of DOOBNet and waits for them."""
    module = DOOBNet(dtype=DTYPE)
    forward = jax.jit(functools.partial(module.apply, train=False))
    variables, batch = random_variables(module), jax.device_put(images)

    def passes() -> None:
        jax.block_until_ready([forward(variables, batch) for _ in range(CALLS)])

    return passes


def peer_passes(images: np.ndarray, mode: Compiler | None) -> Callable[[], None]:
    """The same in PyTorch: channels-last, batch norm folded, and weights in the compute type."""
    model = torch_doobnet.DOOBNet().fold().to(PEER_DEVICE, PEER_DTYPE)
    forward = mode(model) if mode else model
    batch = torch.tensor(images, device=PEER_DEVICE)

    def passes() -> None:
        with torch.inference_mode():
            for _ in range(CALLS):
                forward(batch)
        wait_for_peer()

    return passes


def network_rows() -> list[Row]:
    """Times DOOBNet on images that are already on the device."""
    rows = []
    for count, height, width in SHAPES:
        images = random_images(count, height, width)
        name, peer = (
            f"DOOBNet forward, {count} of {height}×{width}",
            functools.partial(peer_passes, images),
        )
        rows += side_by_side(name, our_passes(images), peer, 9, CALLS)
    return rows


def model_rows(photo: np.ndarray) -> list[Row]:
    """Times the shipped models from an array to arrays, beside the peer's bare forward pass."""
    theirs = 1e3 * measure.time_warm(peer_passes(photo[None], None), 7) / CALLS
    rows, large = [], cv2.resize(photo, (4000, 3000), interpolation=cv2.INTER_CUBIC)
    for model in IMAGE.shipped:
        predictor = doob_jax.load(model)
        for outputs, call in (("boundary and θ", predictor.maps), ("all four maps", predictor)):
            ours = 1e3 * measure.time_warm(functools.partial(call, photo), 7)
            name = f"`{model}`, {photo.shape[0]}×{photo.shape[1]}, {outputs}, warm"
            rows.append(Row(name, ours, "ms", "PyTorch DOOBNet forward", theirs))
        seconds = measure.time_warm(functools.partial(predictor, large), 3)
        rows.append(Row(f"`{model}`, 12 megapixels, all four maps, warm", seconds))
    return rows


def onnx_rows(photo: np.ndarray) -> list[Row]:
    """Times `fast`'s network beside its ONNX file in onnxruntime, on the CPU."""
    if ON_GPU or not importlib.util.find_spec("jax2onnx"):
        return []
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        export = measure.time_doob("export", "--out", path := Path(folder, "fast.onnx"))
        session = onnxruntime.InferenceSession(path)
    network, rows = doob_jax.load("fast").network, [Row("`doob export`", export.seconds)]
    for size in (480, 320), (1024, 768):
        images = cv2.resize(photo, size)[None]
        ours = 1e3 * measure.time_warm(lambda x=images: jax.block_until_ready(network(x)), 9)  # type: ignore[misc]
        theirs = 1e3 * measure.time_warm(functools.partial(session.run, None, {"image": images}), 9)
        rows.append(Row(f"`fast` network, {size[1]}×{size[0]}", ours, "ms", "onnxruntime", theirs))
    return rows


def command_rows(photo: Path) -> list[Row]:
    """Times whole processes, with nothing compiled and then again."""
    rows = [Row("`doob --help`", measure.time_warm(lambda: measure.time_doob("--help")))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large = folder / "large.jpg"
        cv2.imwrite(str(large), cv2.resize(read_image(photo)[..., ::-1], (6000, 4000)))
        for model in IMAGE.shipped:
            command, env = f"`doob predict --model {model}`", measure.empty_caches(folder / model)
            first, second, huge = (
                measure.time_doob(
                    "predict", image, "--model", model, "--out", folder / out, env=env
                )
                for image, out in ((photo, f"{model}1"), (photo, f"{model}2"), (large, f"{model}3"))
            )
            rows += [
                Row(f"{command}, one photo, cold", first.seconds),
                Row(f"{command}, one photo, second run", second.seconds),
                Row(f"{command}, 24 megapixels", huge.seconds),
                Row(f"{command}, 24 megapixels, peak memory", huge.peak_megabytes, "MB"),
            ]
    return rows


def run(data: Path) -> list[Row]:
    """Times prediction, on a BSDS photo."""
    photos = sorted((data / PHOTOS).glob("*.jpg"))
    photo = next(path for path in photos if read_image(path).shape[:2] == PHOTO_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        command = functools.partial(measure.time_doob, "predict", *photos[:100], "--model=fast")
        seconds = [command("--out", Path(folder, name)).seconds for name in ("first", "second")]
    hundred = Row("`doob predict --model fast`, 100 photos, second run", seconds[1])
    image = read_image(photo)
    return [*command_rows(photo), hundred, *model_rows(image), *onnx_rows(image), *network_rows()]


if __name__ == "__main__":
    measure.main(run)
