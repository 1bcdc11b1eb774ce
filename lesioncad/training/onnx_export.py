"""From a PyTorch module to the bytes that `lesioncad.models.network.Network` runs, and back."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch

_SMALLEST_HALVED = 1024


def export_network(
    module: torch.nn.Module, *examples: torch.Tensor, free_axes: Sequence[int] = (0,), trainable: bool = False
) -> np.ndarray:
    """ONNX bytes as uint8. The inputs may have any size along `free_axes`. Leaves the module in evaluation mode.

    `trainable` keeps batch normalisation apart from its convolution, so that the weights can be loaded again.
    """
    names = [f"input{number}" for number in range(len(examples))]
    free = {
        name: {axis: f"size{axis}" for axis in free_axes if axis < example.ndim}
        for name, example in zip(names, examples, strict=True)
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter needs another package and takes many times as long.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")  # of strided slices, which are not constant
        torch.onnx.export(
            module.eval(),
            examples,
            file,  # type: ignore[arg-type]
            input_names=names,
            dynamic_axes=free,
            opset_version=17,
            do_constant_folding=not trainable,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _store_weights_as_float16(model.graph)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def read_initializers(onnx_bytes: np.ndarray) -> dict[str, torch.Tensor]:
    stored = onnx.load_from_string(onnx_bytes.tobytes()).graph.initializer
    return {tensor.name.removesuffix(".half"): torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in stored}


def _store_weights_as_float16(graph: onnx.GraphProto) -> None:
    """Halves the file. ONNX Runtime widens them once, on loading, and computes in float32."""
    for tensor in graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _SMALLEST_HALVED and np.abs(values).max() < 6e4:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
