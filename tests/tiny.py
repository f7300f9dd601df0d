"""Networks and configs that are small enough for tests."""

import numpy as np
import safetensors.numpy

# Overrides that shrink the smoke config to a few seconds.
TINY = [
    "--config.model.widths=(8, 8)",
    "--config.data.augment.crop=32",
    "--config.train.batch_size=5",
    "--config.train.steps=4",
    "--config.eval.limit=3",
]


def write_dinov2(folder, width=128, depth=4, grid=5):
    """Writes a random DINOv2 in Hugging Face's layout, and returns the folder."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 1 + grid**2, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for index in range(depth):
        block = f"encoder.layer.{index}."
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}attention.{name}"] = (width, width)
        layers |= {f"{block}mlp.fc1": (4 * width, width), f"{block}mlp.fc2": (width, 4 * width)}
        for number in (1, 2):
            layers[f"{block}norm{number}"] = (width,)
            shapes[f"{block}layer_scale{number}.lambda1"] = (width,)
    return _write(folder, shapes, layers)


def _write(folder, shapes, layers, prefix=""):
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    tensors = {
        prefix + name: rng.normal(0, 0.1 if len(shape) > 1 else 0.7, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_hiera(folder, width=8):
    """Writes a random, narrow SAM 2 encoder of the tiny one's layout, and returns the folder."""
    shapes = {"pos_embed": (1, width, 7, 7), "pos_embed_window": (1, width, 8, 8)}
    layers = {"patch_embed.projection": (width, 3, 7, 7)}
    for index in range(12):
        block, narrow = f"blocks.{index}.", width
        if index in (1, 3, 10):
            width *= 2
            layers[f"{block}proj"] = (width, narrow)
        layers |= {f"{block}layer_norm1": (narrow,), f"{block}layer_norm2": (width,)}
        layers |= {f"{block}attn.qkv": (3 * width, narrow), f"{block}attn.proj": (width, width)}
        layers[f"{block}mlp.proj_in"] = (4 * width, width)
        layers[f"{block}mlp.proj_out"] = (width, 4 * width)
    return _write(folder, shapes, layers, "vision_encoder.backbone.")
