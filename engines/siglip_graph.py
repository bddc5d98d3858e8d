"""Writes SigLIP's image tower as an ONNX graph, straight from its published weights.

The tower runs once a photo. Its pooling head then looks at several regions of that photo, which
names every garment of an outfit for the cost of one.
"""

from collections.abc import Callable, Mapping

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from hangtag.engines.parts import TOWER_GRID as GRID
from hangtag.engines.parts import TOWER_REGIONS as REGIONS
from hangtag.engines.parts import TOWER_SIDE as SIDE

PATCH = SIDE // GRID
WIDTH, HEADS, LAYERS = 768, 12, 12
HEAD_WIDTH = WIDTH // HEADS
SMOOTHING = 0.7  # SmoothQuant's alpha: how much of an outlier moves from input to weight

Weights = Callable[[str], np.ndarray]
Ranges = Mapping[str, np.ndarray]


class TowerWriter:
    """With `ranges` (each linear layer's input, as (2, channels) lows and highs) it writes int8."""

    def __init__(self, weights: Weights, ranges: Ranges | None) -> None:
        self.weights = weights
        self.ranges = ranges
        self.model = helper.make_model(
            helper.make_graph([], "siglip", [], []),
            opset_imports=[helper.make_opsetid("", 20)],
            ir_version=9,
        )
        self.linear_inputs: dict[str, str] = {}

    def op(self, kind: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        graph = self.model.graph
        output = f"{kind}_{len(graph.node)}"
        names = []
        for position, value in enumerate(inputs):
            if not isinstance(value, str):
                constant = numpy_helper.from_array(value, f"{output}_{position}")
                graph.initializer.append(constant)
                value = constant.name
            names.append(value)
        graph.node.append(helper.make_node(kind, names, [output], output, **attributes))  # type: ignore[arg-type]
        return output

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(name), epsilon=1e-6)

    def exact(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.op("Add", self.op("MatMul", x, weight.T), bias)

    def linear(self, x: str, *names: str) -> list[str]:
        """Applies each named layer to `x`, which is rounded to 8 bits once for all of them."""
        layers = [self.layer(name) for name in names]
        self.linear_inputs[names[0]] = x
        if self.ranges is None or names[0] not in self.ranges:
            return [self.exact(x, weight, bias) for weight, bias in layers]

        low, high = self.ranges[names[0]].astype(np.float32)
        strongest = np.max([np.abs(weight).max(axis=0) for weight, _ in layers], axis=0)
        smooth = np.maximum(high - low, 1e-2) ** SMOOTHING / strongest ** (1 - SMOOTHING)
        smooth *= np.max((high - low) / smooth) / 255
        # Each channel's range is moved to start at zero, and the bias takes the shift back.
        x = self.op("Mul", self.op("Add", x, -low), 1 / smooth)
        unit = np.array(1, np.float32), np.array(0, np.uint8)
        x = self.op("DequantizeLinear", self.op("QuantizeLinear", x, *unit), *unit)
        outputs = []
        for weight, bias in layers:
            smoothed = weight * smooth
            step = np.maximum(np.abs(smoothed).max(axis=1), 1e-12) / 127
            rounded = np.rint(smoothed / step[:, None]).astype(np.int8)
            restored = self.op(
                "DequantizeLinear", rounded.T, step, np.zeros_like(step, np.int8), axis=1
            )
            shift = (rounded @ (low / smooth)) * step
            outputs.append(self.op("Add", self.op("MatMul", x, restored), bias + shift))
        return outputs

    def mlp(self, x: str, name: str) -> str:
        hidden = self.op("Gelu", *self.linear(x, f"{name}.fc1"), approximate="tanh")
        return self.linear(hidden, f"{name}.fc2")[0]

    def split_heads(self, x: str, order: tuple[int, ...] = (0, 2, 1, 3)) -> str:
        return self.op("Transpose", self.reshape(x, 0, 0, HEADS, HEAD_WIDTH), perm=order)

    def attend(self, scores: str, values: str) -> str:
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), self.split_heads(values))
        return self.reshape(self.op("Transpose", mixed, perm=(0, 2, 1, 3)), 0, 0, WIDTH)

    def embed(self, pixels: str) -> str:
        x = self.op("Cast", pixels, to=TensorProto.FLOAT)
        x = self.op(
            "Sub", self.op("Mul", x, np.array(1 / 127.5, np.float32)), np.ones(1, np.float32)
        )
        x = self.op("Transpose", self.reshape(x, 0, GRID, PATCH, GRID, -1), perm=(0, 1, 3, 2, 4))
        weight, bias = self.layer("embeddings.patch_embedding")
        patches = self.reshape(x, 0, GRID * GRID, -1)
        x = self.exact(patches, weight.transpose(0, 2, 3, 1).reshape(WIDTH, -1), bias)
        trained = self.weights("embeddings.position_embedding.weight").T.reshape(WIDTH, 14, 14)
        positions = [
            cv2.resize(plane, (GRID, GRID), interpolation=cv2.INTER_CUBIC) for plane in trained
        ]
        return self.op("Add", x, np.reshape(positions, (WIDTH, -1)).T)

    def block(self, x: str, name: str) -> str:
        projections = (f"{name}.self_attn.{kind}_proj" for kind in "qkv")
        query, key, value = self.linear(self.norm(x, f"{name}.layer_norm1"), *projections)
        scores = self.op("MatMul", self.split_heads(query), self.split_heads(key, (0, 2, 3, 1)))
        scores = self.op("Mul", scores, np.array(HEAD_WIDTH**-0.5, np.float32))
        x = self.op(
            "Add", x, *self.linear(self.attend(scores, value), f"{name}.self_attn.out_proj")
        )
        return self.op("Add", x, self.mlp(self.norm(x, f"{name}.layer_norm2"), f"{name}.mlp"))

    def pool(self, tokens: str, regions: str) -> str:
        query, key, value = np.split(self.weights("head.attention.in_proj_weight"), 3)
        query_bias, _, value_bias = np.split(self.weights("head.attention.in_proj_bias"), 3)
        # The query is a constant, so it folds into the keys: one score a head and patch.
        probe = (query @ self.weights("head.probe")[0, 0] + query_bias) * HEAD_WIDTH**-0.5
        scorer = (key * probe[:, None]).reshape(HEADS, HEAD_WIDTH, WIDTH).sum(axis=1)
        scores = self.op("Transpose", self.op("MatMul", tokens, scorer.T), perm=(0, 2, 1))
        scores = self.op(
            "Add",
            self.reshape(scores, 0, HEADS, 1, -1),
            self.reshape(regions, 0, 1, REGIONS, -1),
        )
        pooled = self.attend(scores, self.exact(tokens, value, value_bias))
        x = self.exact(pooled, *self.layer("head.attention.out_proj"))
        return self.op("Add", x, self.mlp(self.norm(x, "head.layernorm"), "head.mlp"))

    def write(self) -> onnx.ModelProto:
        """Inputs: `pixels`, and `regions`, added to the head's attention. Output: `embeddings`."""
        x = self.embed("pixels")
        for index in range(LAYERS):
            x = self.block(x, f"encoder.layers.{index}")
        self.pool(self.norm(x, "post_layernorm"), "regions")
        graph, describe = self.model.graph, helper.make_tensor_value_info
        graph.node[-1].output[0] = "embeddings"
        graph.input.append(describe("pixels", TensorProto.UINT8, ["batch", SIDE, SIDE, 3]))
        graph.input.append(describe("regions", TensorProto.FLOAT, ["batch", REGIONS, GRID * GRID]))
        graph.output.append(describe("embeddings", TensorProto.FLOAT, ["batch", REGIONS, WIDTH]))
        return self.model
