"""A model as ONNX, converted from its Flax modules by jax2onnx."""

import importlib.metadata
import importlib.util
from collections.abc import Sequence

import jax
import numpy as np

from doob_jax import orientation
from doob_jax.data.decoding import check_size
from doob_jax.data.files import reading
from doob_jax.errors import UserError
from doob_jax.inference.canvas import choose_canvas
from doob_jax.kernels import xla_only
from doob_jax.models.network import Model, Network

OPSET = 21
_TRIAL_SIZE, _ERROR = (45, 70), 0.01


def to_onnx(model: Model, size: Sequence[int] | None = None) -> tuple[bytes, tuple[int | str, ...]]:
    """Returns an ONNX file that does what `Network` does, and the shape of its input.

    It takes any size unless one is given. A frozen encoder's position table is resized in NumPy, so
    a model with one takes one size: by default that at which it sees a 3:2 photo.
    """
    if not importlib.util.find_spec("jax2onnx"):
        raise UserError('exporting needs the onnx extra: in a clone, pip install ".[onnx]"')
    import jax2onnx

    architecture = model.architecture
    if size is None and (architecture.context or architecture.pyramid):
        size = choose_canvas(320, 480, architecture.area).padded
    if size:
        check_size(*size)
    shape = ("B", *(size or ("H", "W")), 3)

    def forward(image: jax.Array) -> tuple[jax.Array, jax.Array]:
        boundary, predicted = network.forward(image)
        return boundary, orientation.as_angles(predicted)

    with xla_only():
        network = Network.create(model)
        converted = jax2onnx.to_onnx(
            forward,
            [jax.ShapeDtypeStruct(shape, np.uint8)],
            model_name="doob_jax",
            opset=OPSET,
            input_names=["image"],
            output_names=["boundary", "orientation"],
        )
    converted.producer_name = "doob_jax"
    converted.producer_version = importlib.metadata.version("doob_jax")
    for key, value in ("area", architecture.area), ("threshold", model.threshold):
        converted.metadata_props.add(key=key, value=str(value))
    content = converted.SerializeToString()
    _check(content, network, size or _TRIAL_SIZE)
    return content, shape


def _check(content: bytes, network: Network, size: Sequence[int]) -> None:
    """Refuses a conversion that does not give the network's result."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    images = np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8)
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    with reading("the converted model"):
        boundary, theta = session.run(None, {"image": images})
    expected = network(images)
    turned = abs(orientation.wrap(theta - np.asarray(expected.orientation)))
    if not (abs(boundary - expected.boundary).max() < _ERROR and turned.mean() < _ERROR):
        raise UserError("this version of jax2onnx converts the model wrongly; try another")
