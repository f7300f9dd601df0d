"""DINOv2 against the reference implementation, and the fusion network's shapes."""

import jax
import numpy as np
import pytest
import safetensors.numpy

from doob_jax.errors import UserError
from doob_jax.models.dinov2 import load_dinov2
from doob_jax.models.network import Architecture, initialise, load_context
from doob_jax.models.transformer import cubic_weights
from tests.helpers import optional, unavailable
from tests.tiny import write_dinov2


@pytest.mark.parametrize("checkpoint", ["tiny", "facebook/dinov2-small"])
def test_activations_agree_with_transformers(checkpoint, tmp_path):
    torch = optional("torch")
    transformers = optional("transformers")
    if checkpoint == "tiny":
        checkpoint = str(write_dinov2(tmp_path))
    try:
        module, variables = load_dinov2(checkpoint)
    except UserError as error:
        unavailable(str(error))
    config = transformers.Dinov2Config(
        hidden_size=module.width,
        num_hidden_layers=module.depth,
        num_attention_heads=module.width // 64,
        image_size=14 * module.grid,
    )
    reference = transformers.Dinov2Model.from_pretrained(checkpoint, config=config).eval()
    images = np.random.default_rng(0).normal(size=(2, 70, 112, 3)).astype(np.float32)
    with torch.no_grad():
        states = reference(torch.tensor(images).permute(0, 3, 1, 2), output_hidden_states=True)
        gap = module.depth // 4
        taps = [reference.layernorm(state)[:, 1:] for state in states.hidden_states[gap::gap]]
    expected = torch.cat(taps, -1).reshape(2, 5, 8, -1).numpy()
    found = jax.jit(module.apply)(variables, images)
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("target", [3, 37, 50])
def test_position_resize_is_opencv_bicubic(target):
    import cv2

    table = np.random.default_rng(0).normal(size=(37, 1)).astype(np.float32)
    expected = cv2.resize(table, (1, target), interpolation=cv2.INTER_CUBIC)
    np.testing.assert_allclose(cubic_weights(37, target) @ table, expected, atol=1e-4)


def test_registers_are_refused_except_by_a_model_that_was_trained_without_them(tmp_path):
    path = write_dinov2(tmp_path) / "model.safetensors"
    registers = {"embeddings.register_tokens": np.ones((1, 4, 128), np.float32)}
    safetensors.numpy.save_file(safetensors.numpy.load_file(path) | registers, path)
    architecture = Architecture("fusion", context=str(tmp_path))
    with pytest.raises(UserError, match="has registers"):
        load_context(architecture, np.float32)
    assert load_context(architecture, np.float32, is_trained=True)


def test_another_checkpoint_is_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not a DINOv2"):
        load_dinov2(str(tmp_path))


@pytest.mark.parametrize("size", [(1, 1), (37, 70)])
def test_fusion_keeps_the_size(size, tmp_path):
    architecture = Architecture("fusion", widths=(8, 8, 8), context=str(write_dinov2(tmp_path)))
    encoder, module = load_context(architecture, np.float32), architecture.build()
    variables = initialise(module, encoder, 0)
    outputs = jax.eval_shape(
        lambda images: module.apply(variables, images, False, encoder(images)),
        np.zeros((2, *size, 3), np.uint8),
    )
    assert outputs.logits.shape == (2, *size)
    assert outputs.orientation.shape == (2, *size, 2)
