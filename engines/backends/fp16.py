"""Turns a float32 ONNX graph into a float16 one. TensorRT 11 takes its precision from the graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16


def to_half(graph_bytes: bytes) -> bytes:
    """Inputs and outputs keep their types, so every back end is called alike."""
    model = onnx.load_from_string(graph_bytes)
    graph = model.graph
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in graph.initializer:
        if tensor.data_type == FLOAT and tensor.name not in scales:
            values = numpy_helper.to_array(tensor)
            if np.abs(values).max() > np.finfo(np.float16).max:
                raise ValueError(f"{tensor.name} does not fit in float16")
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))

    inputs = [value.name for value in graph.input if value.type.tensor_type.elem_type == FLOAT]
    outputs = [value.name for value in graph.output]
    inner = {name: f"{name}_half" for name in inputs + outputs}
    for node in graph.node:
        node.input[:] = [inner.get(name, name) for name in node.input]
        node.output[:] = [inner.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == FLOAT:
                attribute.i = HALF
    for name in inputs:
        graph.node.insert(0, helper.make_node("Cast", [name], [inner[name]], to=HALF))
    for name in outputs:
        graph.node.append(helper.make_node("Cast", [inner[name]], [name], to=FLOAT))
    graph.ClearField("value_info")
    converted: bytes = model.SerializeToString()
    return converted
