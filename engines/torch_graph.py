"""Runs our ONNX graphs with PyTorch, so that each network is defined once for every back end."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

TYPES: dict[int, torch.dtype] = {TensorProto.FLOAT: torch.float32, TensorProto.FLOAT16: torch.half}
# The inputs, by position, that say how to compute rather than what.
SETTINGS = {"Reshape": 1, "ReduceMean": 1, "Resize": 2}

# Each takes the node's attributes, then its inputs.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda _, x, y: x + y,
    "Sub": lambda _, x, y: x - y,
    "Mul": lambda _, x, y: x * y,
    "Div": lambda _, x, y: x / y,
    "MatMul": lambda _, x, y: x @ y,
    "Relu": lambda _, x: x.relu(),
    "Cast": lambda a, x: x.to(TYPES[a["to"]]),
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Gelu": lambda a, x: functional.gelu(x, approximate=a["approximate"].decode()),
    "ReduceMean": lambda a, x, axes: x.mean(axes, keepdim=bool(a["keepdims"])),
    "Reshape": lambda _, x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Resize": lambda _, x, __, scales: functional.interpolate(x, None, scales[2:], "bilinear"),
    "LayerNormalization": lambda a, x, weight, bias: functional.layer_norm(
        x, weight.shape, weight, bias, a["epsilon"]
    ),
    "Conv": lambda a, x, weight, bias=None: functional.conv2d(
        x, weight, bias, a["strides"], a["pads"][:2], a["dilations"], a["group"]
    ),
}


class TorchGraph:
    def __init__(self, graph_bytes: bytes, device: str) -> None:
        graph = onnx.load_from_string(graph_bytes).graph
        settings = {n.input[SETTINGS[n.op_type]] for n in graph.node if n.op_type in SETTINGS}
        self.constants: dict[str, Any] = {"": None}
        for tensor in graph.initializer:
            values = numpy_helper.to_array(tensor)
            self.constants[tensor.name] = (
                values.tolist() if tensor.name in settings else torch.tensor(values, device=device)
            )
        self.inputs, self.output = [value.name for value in graph.input], graph.output[0].name
        last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
        self.steps = [
            (
                OPERATORS[node.op_type],
                {
                    attribute.name: helper.get_attribute_value(attribute)
                    for attribute in node.attribute
                },
                list(node.input),
                node.output[0],
                {name for name in node.input if last_use[name] == index},
            )
            for index, node in enumerate(graph.node)
        ]

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> Tensor:
        values = self.constants | dict(zip(self.inputs, inputs, strict=True))
        for operator, attributes, names, output, spent in self.steps:
            values[output] = operator(attributes, *(values[name] for name in names))
            for name in spent:
                del values[name]
        result: Tensor = values[self.output]
        return result
