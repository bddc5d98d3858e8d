"""Writes SigLIP's image tower as an ONNX graph, straight from its published weights.

The tower runs once a photo. Its pooling head then looks at several regions of that photo, which
names every garment of an outfit for the cost of one. On the way, patches that are alike are merged
(Bolya et al., "Token Merging", 2023), since most of a product photo is plain cloth or backdrop.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from hangtag.engines.shapes import TOWER_GRID, TOWER_PATCH, TOWER_REGIONS, TOWER_WIDTH

WIDTH, HEADS, LAYERS, PUBLISHED_GRID = TOWER_WIDTH, 12, 12, 14
HEAD_WIDTH = WIDTH // HEADS
SMOOTHING = 0.7  # SmoothQuant's alpha: how much of an outlier moves from input to weight

Weights = Callable[[str], np.ndarray]


class TowerWriter:
    """`changes` turn the published tower into ours; each is optional, and named `KIND/LAYER`.

    tokens: how many are left after each layer's attention. positions: added to the published ones.
    down, up and bias: a low-rank change to a linear layer.
    range: the (2, channels) lows and highs of a linear layer's input, which make it int8.

    Rounding changes which patches merge. So that an engine can be checked closely all the same, a
    `fixable` tower has a third input, `fixed`: where that is 1, they merge in a set order.
    """

    def __init__(
        self,
        weights: Weights,
        changes: Mapping[str, np.ndarray],
        grid: int = TOWER_GRID,
        fixable: bool = False,
    ) -> None:
        self.weights, self.changes, self.grid, self.fixable = weights, changes, grid, fixable
        # (batch, tokens, patches): which patches each token stands for, once any are merged.
        self.members: str | None = None
        self.sizes = ""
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
        weight, bias = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        if (down := self.changes.get(f"down/{name}")) is not None:
            weight = weight + (down.astype(np.float32) @ self.changes[f"up/{name}"]).T
        return weight, bias + self.changes.get(f"bias/{name}", np.float32(0))

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(name), epsilon=1e-6)

    def exact(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.op("Add", self.op("MatMul", x, weight.T), bias)

    def linear(self, x: str, *names: str) -> list[str]:
        """Applies each named layer to `x`, which is rounded to 8 bits once for all of them."""
        layers = [self.layer(name) for name in names]
        self.linear_inputs[names[0]] = x
        if (extremes := self.changes.get(f"range/{names[0]}")) is None:
            return [self.exact(x, weight, bias) for weight, bias in layers]

        low, high = extremes.astype(np.float32)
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
        grid = self.grid
        x = self.reshape(x, 0, grid, TOWER_PATCH, grid, -1)
        x = self.op("Transpose", x, perm=(0, 1, 3, 2, 4))
        weight, bias = self.layer("embeddings.patch_embedding")
        patches = self.reshape(x, 0, grid * grid, -1)
        x = self.exact(patches, weight.transpose(0, 2, 3, 1).reshape(WIDTH, -1), bias)
        table = self.weights("embeddings.position_embedding.weight")
        planes = table.T.reshape(WIDTH, PUBLISHED_GRID, PUBLISHED_GRID)
        resized = [cv2.resize(one, (grid, grid), interpolation=cv2.INTER_CUBIC) for one in planes]
        positions = np.reshape(resized, (WIDTH, -1)).T
        return self.op("Add", x, positions + self.changes.get("positions", np.float32(0)))

    def merge(self, x: str, key: str, count: int, left: int) -> str:
        """Each of the even tokens that is most like an odd one joins it, until `left` remain."""
        everyone, half = np.eye(count, dtype=np.float32), (count + 1) // 2
        metric = self.op(
            "ReduceMean", self.reshape(key, 0, 0, HEADS, -1), np.array([2]), keepdims=0
        )
        metric = self.op("Div", metric, self.op("ReduceL2", metric, np.array([2]), keepdims=1))
        even, odd = (self.op("Gather", metric, np.arange(n, count, 2), axis=1) for n in (0, 1))
        likeness = self.op("MatMul", even, self.op("Transpose", odd, perm=(0, 2, 1)))
        if self.fixable:
            # Steps of 4, as cosines differ by 2 at most.
            ranks = np.eye(half, count // 2) * 4 * np.arange(half, 0, -1)[:, None]
            likeness = self.op("Add", likeness, self.op("Mul", "fixed", ranks.astype(np.float32)))
        partner = self.op(
            "Gather", everyone[1::2, 1::2], self.op("ArgMax", likeness, axis=2, keepdims=0), axis=0
        )
        closest = self.op("ReduceMax", likeness, np.array([2]), keepdims=0)
        order = self.op("TopK", closest, np.array([half]), axis=1)
        self.model.graph.node[-1].output.insert(0, f"{order}_values")
        joining, staying = (
            self.op("Gather", order, places, axis=1)
            for places in np.split(np.arange(half), [count - left])
        )
        leaves = self.op(
            "ReduceSum",
            self.op("Gather", everyone[::2, ::2], joining, axis=0),
            np.array([1]),
            keepdims=1,
        )
        joined = self.op("Mul", self.op("Transpose", partner, perm=(0, 2, 1)), leaves)
        joined = self.op("Add", self.op("MatMul", joined, everyone[::2]), everyone[1::2])
        # (batch, left, count): a one where an old token goes into a new one.
        into = self.op("Concat", self.op("Gather", everyone[::2], staying, axis=0), joined, axis=1)

        shares = self.op("Mul", into, self.reshape(self.sizes, 0, 1, -1)) if self.members else into
        self.members = self.op("MatMul", into, self.members) if self.members else into
        self.sizes = self.op("ReduceSum", shares, np.array([2]), keepdims=1)
        return self.op("MatMul", self.op("Div", shares, self.sizes), x)

    def block(self, x: str, name: str, count: int, left: int) -> str:
        projections = (f"{name}.self_attn.{kind}_proj" for kind in "qkv")
        query, key, value = self.linear(self.norm(x, f"{name}.layer_norm1"), *projections)
        scores = self.op("MatMul", self.split_heads(query), self.split_heads(key, (0, 2, 3, 1)))
        scores = self.op("Mul", scores, np.array(HEAD_WIDTH**-0.5, np.float32))
        if self.members:  # a merged token draws the attention of all its patches
            scores = self.op("Add", scores, self.reshape(self.op("Log", self.sizes), 0, 1, 1, -1))
        x = self.op(
            "Add", x, *self.linear(self.attend(scores, value), f"{name}.self_attn.out_proj")
        )
        if left < count:
            x = self.merge(x, key, count, left)
        return self.op("Add", x, self.mlp(self.norm(x, f"{name}.layer_norm2"), f"{name}.mlp"))

    def pool(self, tokens: str, regions: str) -> str:
        query, key, value = np.split(self.weights("head.attention.in_proj_weight"), 3)
        query_bias, _, value_bias = np.split(self.weights("head.attention.in_proj_bias"), 3)
        # The query is a constant, so it folds into the keys: one score a head and patch.
        probe = (query @ self.weights("head.probe")[0, 0] + query_bias) * HEAD_WIDTH**-0.5
        scorer = (key * probe[:, None]).reshape(HEADS, HEAD_WIDTH, WIDTH).sum(axis=1)
        scores = self.op("Transpose", self.op("MatMul", tokens, scorer.T), perm=(0, 2, 1))
        if self.members:
            patches = self.op("Transpose", self.members, perm=(0, 2, 1))
            regions = self.op("Log", self.op("MatMul", self.op("Exp", regions), patches))
        scores = self.op(
            "Add",
            self.reshape(scores, 0, HEADS, 1, -1),
            self.reshape(regions, 0, 1, TOWER_REGIONS, -1),
        )
        pooled = self.attend(scores, self.exact(tokens, value, value_bias))
        x = self.exact(pooled, *self.layer("head.attention.out_proj"))
        return self.op("Add", x, self.mlp(self.norm(x, "head.layernorm"), "head.mlp"))

    def write(self) -> onnx.ModelProto:
        """Inputs: `pixels`, and `regions`, added to the head's attention. Output: `embeddings`."""
        x, patches, side = self.embed("pixels"), self.grid**2, self.grid * TOWER_PATCH
        tokens = map(int, self.changes.get("tokens", [patches] * LAYERS))
        for index, counts in enumerate(pairwise([patches, *tokens])):
            x = self.block(x, f"encoder.layers.{index}", *counts)
        self.pool(self.norm(x, "post_layernorm"), "regions")
        graph, describe = self.model.graph, helper.make_tensor_value_info
        graph.node[-1].output[0] = "embeddings"
        rows: list[str | int] = ["batch", TOWER_REGIONS]
        graph.input.append(describe("pixels", TensorProto.UINT8, ["batch", side, side, 3]))
        graph.input.append(describe("regions", TensorProto.FLOAT, [*rows, patches]))
        if self.fixable:
            graph.input.append(describe("fixed", TensorProto.FLOAT, ["batch", 1, 1]))
        graph.output.append(describe("embeddings", TensorProto.FLOAT, [*rows, WIDTH]))
        return self.model
