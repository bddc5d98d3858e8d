"""Runs our ONNX graphs with PyTorch, so that each network is defined once for every back end."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from hangtag.shared.errors import HangtagError

TYPES: dict[int, torch.dtype] = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.half,
    TensorProto.INT64: torch.int64,
}
# From this position on, an operator's inputs say how to compute rather than what.
SETTINGS = {"Resize": 2} | dict.fromkeys(
    "Clip Reshape ReduceL2 ReduceMax ReduceMean ReduceSum Slice Squeeze TopK Unsqueeze".split(), 1
)
Attributes = dict[str, Any]


def plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


def reducing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, x, axes: function(x, dim=axes, keepdim=bool(a.get("keepdims", 1)))


def sliced(_: Attributes, x: Tensor, *settings: list[int]) -> Tensor:
    starts, ends, axes, steps = (*settings, [1] * len(settings[0]))[:4]
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        x = x[(*[slice(None)] * (axis % x.ndim), slice(start, end, step))]
    return x


def gathered(a: Attributes, x: Tensor, places: Tensor) -> Tensor:
    axis = a.get("axis", 0) % x.ndim
    chosen = x.index_select(axis, places.flatten() % x.shape[axis])
    return chosen.reshape(*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])


def resized(a: Attributes, x: Tensor, _: None, scales: list[float]) -> Tensor:
    mode = "bilinear" if a["mode"] == b"linear" else "nearest"
    return functional.interpolate(x, None, scales[2:], mode)


def pooling(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, x: function(
        x, a["kernel_shape"], a["strides"], a["pads"][:2], ceil_mode=bool(a.get("ceil_mode"))
    )


# Each takes the node's attributes, then its inputs, and gives its last output.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": plain(torch.add),
    "Sub": plain(torch.sub),
    "Mul": plain(torch.mul),
    "Div": plain(torch.div),
    "Min": plain(torch.minimum),
    "Max": plain(torch.maximum),
    "Greater": plain(torch.gt),
    "MatMul": plain(torch.matmul),
    "Clip": plain(torch.clamp),
    "Relu": plain(torch.relu),
    "Sigmoid": plain(torch.sigmoid),
    "Tanh": plain(torch.tanh),
    "Erf": plain(torch.erf),
    "Exp": plain(torch.exp),
    "Log": plain(torch.log),
    "Floor": plain(torch.floor),
    "HardSwish": plain(functional.hardswish),
    "HardSigmoid": lambda a, x: (x * a["alpha"] + a.get("beta", 0.5)).clamp(0, 1),
    "Gelu": lambda a, x: functional.gelu(x, approximate=a["approximate"].decode()),
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "ReduceL2": reducing(torch.linalg.vector_norm),
    "ReduceMax": reducing(torch.amax),
    "ReduceMean": reducing(torch.mean),
    "ReduceSum": reducing(torch.sum),
    "ArgMax": lambda a, x: x.argmax(a["axis"], keepdim=bool(a["keepdims"])),
    "TopK": lambda a, x, k: x.topk(k[0], a["axis"]).indices,
    "Cast": lambda a, x: x.to(TYPES[a["to"]]),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Reshape": lambda _, x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "Squeeze": lambda _, x, axes: x.squeeze(axes),
    "Unsqueeze": lambda _, x, axes: reduce(torch.unsqueeze, sorted(axes, key=abs), x),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Slice": sliced,
    "Gather": gathered,
    "GatherElements": lambda a, x, places: x.gather(a["axis"], places),
    "GridSample": lambda _, x, grid: functional.grid_sample(x, grid, align_corners=False),
    "Resize": resized,
    "MaxPool": pooling(functional.max_pool2d),
    "AveragePool": pooling(functional.avg_pool2d),
    "LayerNormalization": lambda a, x, weight, bias: functional.layer_norm(
        x, weight.shape, weight, bias, a["epsilon"]
    ),
    "Gemm": lambda a, x, w, bias=None: functional.linear(x, w if a.get("transB") else w.T, bias),
    "Conv": lambda a, x, weight, bias=None: functional.conv2d(
        x, weight, bias, a["strides"], a["pads"][:2], a["dilations"], a["group"]
    ),
    "ConvTranspose": lambda a, x, weight, bias=None: functional.conv_transpose2d(
        x, weight, bias, a["strides"], a["pads"][:2]
    ),
}


class TorchGraph:
    def __init__(self, graph_bytes: bytes, device: str) -> None:
        graph = onnx.load_from_string(graph_bytes).graph
        if unknown := {node.op_type for node in graph.node} - OPERATORS.keys():
            raise HangtagError(f"it does not have the operators {', '.join(sorted(unknown))}")
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.constants: dict[str, Any] = {"": None}
        for node in graph.node:
            for position, name in enumerate(node.input):
                if name in arrays and position >= SETTINGS.get(node.op_type, len(node.input)):
                    # Plain numbers: reading a tensor would wait for the GPU.
                    node.input[position] = f"{name} as a setting"
                    self.constants[node.input[position]] = arrays[name].tolist()
                elif name in arrays and name not in self.constants:
                    self.constants[name] = torch.tensor(arrays[name], device=device)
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
                node.output[-1],
                {name for name in node.input if last_use[name] == index},
            )
            for index, node in enumerate(graph.node)
        ]

    def __call__(self, *inputs: Tensor) -> Tensor:
        values = self.constants | dict(zip(self.inputs, inputs, strict=True))
        for operator, attributes, names, output, spent in self.steps:
            values[output] = operator(attributes, *(values[name] for name in names))
            for name in spent:
                del values[name]
        result: Tensor = values[self.output]
        return result
