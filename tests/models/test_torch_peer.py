"""DOOBNet against PyTorch: the benchmarks' peer on shared weights, and timm's encoders."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from doob_jax.errors import UserError
from doob_jax.models.doobnet import DOOBNet
from doob_jax.models.pretrained import load_encoder
from doob_jax.models.resnet import ResNet
from doob_jax.models.vgg import VGG16
from doob_jax.training.objective import Objective
from tests.helpers import optional, unavailable

torch = optional("torch")

from benchmarks import torch_doobnet  # noqa: E402
from benchmarks.networks import random_images, random_variables  # noqa: E402


def relative_error(ours, theirs):
    ours, theirs = np.asarray(ours), theirs.detach().numpy()
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def variables():
    """Random, with weak residual branches: strong ones amplify rounding errors a thousandfold."""

    def weaken(path, value):
        return np.asarray(value) * (
            0.1 if "['conv3']['scale']" in jax.tree_util.keystr(path) else 1
        )

    return jax.tree.map_with_path(weaken, random_variables(DOOBNet()))


def peer_with(variables):
    peer = torch_doobnet.DOOBNet()
    peer.load_state_dict(torch_doobnet.state_dict(variables))
    return peer


def test_peer_predicts_the_same(variables):
    images = random_images(2, 37, 50)
    ours = jax.jit(DOOBNet().apply, static_argnums=2)(variables, images, False)
    logits, angles = peer_with(variables).fold()(torch.tensor(images))
    assert logits.std() > 0.01
    assert relative_error(ours.logits, logits) < 1e-4
    assert relative_error(ours.orientation[..., 0], angles) < 1e-4


def test_peer_has_the_same_loss_gradients_and_statistics(variables):
    rng, shape = np.random.default_rng(0), (2, 49, 66)
    images, boundary = random_images(*shape), rng.random(shape) < 0.1
    theta = rng.uniform(-3, 3, shape).astype(np.float32)

    def loss(params):
        outputs, updated = DOOBNet().apply(
            {**variables, "params": params}, images, True, mutable="batch_stats"
        )
        batch = {"boundary": boundary, "theta": theta, "valid": jnp.ones(shape, bool)}
        return sum(Objective()(outputs, batch)), updated

    (value, updated), gradients = jax.jit(jax.value_and_grad(loss, has_aux=True))(
        variables["params"]
    )
    peer = peer_with(variables)
    expected = torch_doobnet.loss(
        *peer(torch.tensor(images)), *map(torch.tensor, (boundary, theta))
    )
    expected.backward()

    assert relative_error(value, expected) < 1e-4
    buffers, parameters = dict(peer.named_buffers()), dict(peer.named_parameters())
    for name, statistic in torch_doobnet.state_dict(updated).items():
        assert relative_error(statistic, buffers[name]) < 1e-3, name
    # Rounding flips a few ReLUs, and each flip changes the gradients before it.
    errors = [
        relative_error(gradient, parameters[name].grad)
        for name, gradient in torch_doobnet.state_dict({"params": gradients}).items()
    ]
    assert len(errors) == len(parameters)
    assert np.median(errors) < 0.02 and max(errors) < 0.15


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        ("resnet18.a1_in1k", ResNet(18)),
        ("resnet50.tv_in1k", ResNet(50)),
        ("vgg16.tv_in1k", VGG16()),
    ],
    ids=["resnet18", "resnet50", "vgg16"],
)
def test_pretrained_encoder_agrees_with_timm(name, encoder):
    try:
        import timm
    except (ImportError, RuntimeError) as error:  # also a torchvision built for another PyTorch
        unavailable(f"timm does not import: {error}")
    x = np.random.default_rng(0).standard_normal((1, 64, 96, 3), np.float32)
    flags = () if isinstance(encoder, VGG16) else (False,)
    shapes = jax.eval_shape(lambda: encoder.init(jax.random.key(0), x, *flags))
    try:
        loaded = load_encoder({key: {"encoder": shapes[key]} for key in shapes}, f"timm/{name}")
    except UserError as error:
        if "Could not download" not in str(error):
            raise
        unavailable(str(error))
    apply = jax.jit(lambda variables: encoder.apply(variables, x, *flags))
    maps = apply({key: loaded[key]["encoder"] for key in loaded})
    reference = timm.create_model(name, pretrained=True, features_only=True).eval()
    expected = reference(torch.tensor(x).permute(0, 3, 1, 2))[:5]
    for ours, theirs in zip(maps, expected, strict=True):
        assert relative_error(ours, theirs.permute(0, 2, 3, 1)) < 1e-4
