"""Small neural networks, stored as ONNX bytes and run by ONNX Runtime."""

import numpy as np
import onnxruntime

from lesioncad.models.file import ModelFile
from lesioncad.models.manifest import Shapes


class Network:
    """Safe to call from several threads at once."""

    def __init__(self, onnx_bytes: np.ndarray, threads: int = 1) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # Planning memory for an input size costs more than it saves, since every image has another.
        options.enable_mem_pattern = False
        # Idle threads would otherwise spin on the cores that the kernels need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(onnx_bytes.tobytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ValueError("its network cannot be read") from error
        self._input_names = [entry.name for entry in self._session.get_inputs()]

    def has_signature(self, inputs: Shapes, outputs: Shapes) -> bool:
        """Return whether the graph's inputs, and its leading outputs, can have these shapes."""
        graph_inputs, graph_outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(graph_inputs) != len(inputs) or len(graph_outputs) < len(outputs):
            return False
        tensors = zip([*graph_inputs, *graph_outputs], [*inputs.values(), *outputs.values()], strict=False)
        return all(_is_compatible(tensor.shape, shape) for tensor, shape in tensors)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))


def load_network(model: ModelFile, name: str, threads: int = 1) -> Network:
    """Create the network `name` of `model`. Raises ValueError if it does not match the manifest."""
    spec, network = model.manifest.networks[name], Network(model.arrays[name], threads)
    if not network.has_signature(spec.inputs, spec.outputs):
        raise ValueError(f"the inputs or outputs of its network {name!r} differ from the manifest's")
    return network


def _is_compatible(graph_shape: list[int | str | None], shape: list[int | None]) -> bool:
    return len(graph_shape) == len(shape) and all(
        size is None or not isinstance(graph_size, int) or graph_size == size
        for graph_size, size in zip(graph_shape, shape, strict=True)
    )
