"""Pretrained encoders' weights, from Hugging Face or from a local safetensors file."""

import atexit
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from doob_jax.compilation import is_writable
from doob_jax.errors import UserError

FILE_NAME = "model.safetensors"
REVISIONS = {
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
_NORM_NAMES = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def read_tensors(name_or_path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    """Reads a safetensors file, a folder that holds `model.safetensors`, or a Hugging Face model.

    Floating-point tensors come back as float32, however they were stored.
    """
    path = _locate(os.fspath(name_or_path))
    try:
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a safetensors file: {error}") from error
    return {
        name: tensor if tensor.dtype.kind in "iub" else tensor.astype(np.float32, copy=False)
        for name, tensor in tensors.items()
    }


def load_encoder(
    variables: Mapping[str, Any], name_or_path: str | os.PathLike[str]
) -> dict[str, Any]:
    """Returns `variables` with their ResNet or VGG16 "encoder" filled from timm-style weights."""
    tensors = read_tensors(name_or_path)

    def fill(path: tuple[jax.tree_util.DictKey, ...], old: jax.Array) -> np.ndarray:
        name = _timm_name(*(str(entry.key) for entry in path))
        if name not in tensors:
            raise UserError(f"{name_or_path} is for another encoder: it has no tensor {name}.")
        new = tensors[name]
        new = np.ascontiguousarray(new.transpose(2, 3, 1, 0)) if new.ndim == 4 else new
        if new.shape != old.shape:
            raise UserError(
                f"{name_or_path} is for another encoder: {name} has shape {new.shape}, "
                f"not {old.shape}."
            )
        return new

    return {
        collection: {**tree, "encoder": jax.tree.map_with_path(fill, tree["encoder"])}
        if "encoder" in tree
        else tree
        for collection, tree in variables.items()
    }


def _timm_name(*path: str) -> str:
    """Returns timm's name for one of our variables, such as (layer1_0, conv2, scale)."""
    *blocks, layer, variable = (part.replace("_", ".") for part in path)
    if layer.startswith("features"):
        return f"{layer}.{'weight' if variable == 'kernel' else variable}"
    if layer == "shortcut":
        conv, norm = "downsample.0", "downsample.1"
    else:
        conv = "conv1" if layer == "stem" else layer
        norm = conv.replace("conv", "bn")
    tensor = f"{conv}.weight" if variable == "kernel" else f"{norm}.{_NORM_NAMES[variable]}"
    return ".".join([*blocks, tensor])


def _locate(name: str) -> Path:
    """Returns the weights file that a path or a model's name stands for, downloading it once."""
    path = Path(name).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if path.is_file():
        return path
    if path.suffix == ".safetensors" or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise UserError(f"{path} does not exist.")
    if name in REVISIONS:
        # The hub's client is slow to import, so look where it keeps a download first.
        cached = _hub_cache() / f"models--{name.replace('/', '--')}" / "snapshots"
        if (path := cached / REVISIONS[name] / FILE_NAME).is_file():
            return path

    import huggingface_hub

    options: dict[str, Any] = {"revision": REVISIONS.get(name)}
    if not is_writable(_hub_cache()) and not huggingface_hub.try_to_load_from_cache(
        name, FILE_NAME
    ):
        options["cache_dir"] = tempfile.mkdtemp()  # as in a read-only container
        atexit.register(shutil.rmtree, options["cache_dir"], ignore_errors=True)
    try:
        return Path(huggingface_hub.hf_hub_download(name, FILE_NAME, **options))
    except Exception as error:  # its HTTP library's errors share no base class with its own
        if cause := _disk_fault(error):
            raise UserError(
                f"Could not store {name} in {_hub_cache()} ({cause}). "
                "Make room, or set HF_HOME to another folder."
            ) from error
        raise UserError(
            f"Could not download {name} from Hugging Face ({type(error).__name__}). "
            "Check the name and the network."
        ) from error


def _disk_fault(error: BaseException | None) -> str:
    """Returns what the disk refused, if that lies behind an error. Some clients give only text."""
    while error:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                return os.strerror(code)
        error = error.__cause__ or error.__context__
    return ""


def _hub_cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("HF_HOME", f"{caches}/huggingface")
    return Path(os.environ.get("HF_HUB_CACHE", f"{home}/hub")).expanduser()
