"""Hiera against the reference implementation, and the fusion network on top of it."""

import jax
import numpy as np
import pytest

from doob_jax.errors import UserError
from doob_jax.models.hiera import load_hiera
from doob_jax.models.network import Architecture, initialise, load_context
from doob_jax.models.pretrained import read_tensors
from tests.helpers import optional, unavailable
from tests.tiny import write_dinov2, write_hiera


@pytest.mark.parametrize("checkpoint", ["tiny", "facebook/sam2.1-hiera-tiny"])
def test_activations_agree_with_transformers(checkpoint, tmp_path):
    torch, transformers = optional("torch"), optional("transformers")
    checkpoint = str(write_hiera(tmp_path)) if checkpoint == "tiny" else checkpoint
    try:
        module, variables = load_hiera(checkpoint)
    except UserError as error:
        unavailable(str(error))
    widths = [module.width << stage for stage in range(4)]
    config = transformers.Sam2HieraDetConfig(hidden_size=module.width, embed_dim_per_stage=widths)
    reference, prefix = transformers.Sam2HieraDetModel(config).eval(), "vision_encoder.backbone."
    tensors = read_tensors(checkpoint)
    reference.load_state_dict(
        {name: torch.tensor(tensors[prefix + name]) for name in reference.state_dict()}
    )
    images = np.random.default_rng(0).normal(size=(2, 96, 256, 3)).astype(np.float32)
    with torch.no_grad():
        stages = reference(torch.tensor(images).permute(0, 3, 1, 2)).intermediate_hidden_states
    for found, stage in zip(jax.jit(module.apply)(variables, images), stages, strict=True):
        expected = torch.nn.functional.layer_norm(stage, stage.shape[-1:], eps=1e-6).numpy()
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


def test_another_checkpoint_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a SAM 2"):
        load_hiera(str(write_dinov2(tmp_path)))


@pytest.mark.parametrize("with_dinov2", [False, True])
def test_two_heads_are_blended_for_each_image_or_by_default(with_dinov2, tmp_path):
    context = str(write_dinov2(tmp_path / "dinov2")) if with_dinov2 else ""
    pyramid = str(write_hiera(tmp_path / "hiera"))
    architecture = Architecture(
        "fusion", widths=(8, 8, 8), context=context, pyramid=pyramid, heads=2, blend=0.25
    )
    encoder, module = load_context(architecture, np.float32), architecture.build()
    variables = initialise(module, encoder, 0)
    images = np.random.default_rng(0).integers(0, 256, (1, 37, 70, 3), np.uint8).repeat(2, 0)

    @jax.jit
    def both(images):
        features = encoder(images)
        blends = None, np.float32([0, 1])
        return [module.apply(variables, images, False, features, each).logits for each in blends]

    default, (first, second) = both(images)
    assert first.shape == (37, 70) and abs(first - second).mean() > 0.01
    np.testing.assert_allclose(default[0], 0.75 * first + 0.25 * second, rtol=1e-3, atol=1e-3)
