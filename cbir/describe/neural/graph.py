"""Build a transformer's ONNX graph straight from its weights, so that no framework is needed to convert it.

A value in the graph is a name. Tokens have the shape 1 × count × width.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from cbir.describe.neural.base import Block, Linear

_OPSET, _IR_VERSION = 18, 9
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's fused operators
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "MultiHeadAttention", "Gelu", "FastGelu"}
# Weights take seven bits. With eight, the sums overflow on processors that have AVX2 but no VNNI.
_LARGEST_WEIGHT = 63

f32 = np.float32


class Graph:
    def __init__(self, read: Callable[[str], np.ndarray], quantised: bool = True) -> None:
        """`read` gives a weight by its name."""
        self._read, self._quantised = read, quantised
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._constants: list[Any] = []

    def tensor(self, name: str) -> np.ndarray:
        return self._read(name).astype(f32)

    def layer(self, name: str) -> Linear:
        return Linear(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def input(self, name: str, kind: type, *shape: int | None) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape))
        return name

    def op(self, operator: str, *inputs: str | np.ndarray | Sequence[int], **attributes: Any) -> str:
        """An array among the inputs becomes a constant, and "" leaves an optional one out."""
        return self._node(operator, inputs, 1, attributes)[0]

    def linear(self, tokens: str, layer: Linear, exact: bool = False) -> str:
        """In integers, with a scale for each output, unless it has to be exact."""
        weight = np.ascontiguousarray(layer.weight.T)
        if exact or not self._quantised:
            return self.op("Add", self.op("MatMul", tokens, weight), layer.bias)
        scales = np.abs(weight).max(axis=0).clip(1e-12) / f32(_LARGEST_WEIGHT)
        steps = np.rint(weight / scales).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", tokens, steps, scales, "", layer.bias)

    def norm(self, tokens: str, name: str, epsilon: float) -> str:
        return self.op("LayerNormalization", tokens, *self.layer(name), epsilon=epsilon)

    def looked_up(self, table: np.ndarray, rows: str) -> str:
        """The table is large, so it is kept at half precision."""
        kept = table.astype(np.float16) if self._quantised else table
        return self.op("Cast", self.op("Gather", kept, rows), to=TensorProto.FLOAT)

    def patch_tokens(self, projection: str, mean: Sequence[float], deviation: Sequence[float]) -> str:
        """From the input `patches`, as `patches_of` gives them. Normalising the colours is part of the projection."""
        kernels, bias = self.layer(projection)
        weight = kernels.transpose(0, 2, 3, 1) / np.array(deviation, f32)
        bias = bias - (weight @ np.array(mean, f32)).sum(axis=(1, 2))
        layer = Linear(weight.reshape(len(bias), -1) / f32(255), bias)
        patches = self.input("patches", np.uint8, 1, None, layer.weight.shape[1])
        return self.linear(self.op("Cast", patches, to=TensorProto.FLOAT), layer, exact=True)

    def encode(
        self, tokens: str, block: Block, heads: int, activation: str, epsilon: float, only: int | None = None
    ) -> str:
        """The tokens after one layer. A last layer needs to compute `only` the token that becomes the embedding."""
        joined = Linear(*map(np.concatenate, zip(*block.query_key_value, strict=True)))
        projected = self.linear(self.norm(tokens, block.attention_norm, epsilon), joined)
        query, key, value = self._node("Split", [projected], 3, {"axis": 2, "num_outputs": 3})
        if only is not None:
            query, tokens = (self.op("Gather", each, [only], axis=1) for each in (query, tokens))
        attended = self.op("MultiHeadAttention", query, key, value, num_heads=heads)
        tokens = self.op("Add", tokens, self.linear(attended, block.attention_output))
        hidden = self.op(activation, self.linear(self.norm(tokens, block.mlp_norm, epsilon), block.expand))
        return self.op("Add", tokens, self.linear(hidden, block.contract))

    def to_bytes(self, output: str) -> bytes:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()

    def _node(self, operator: str, inputs: Sequence[Any], count: int, attributes: dict[str, Any]) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{operator}{len(self._nodes)}.{number}" for number in range(count)]
        domain = _RUNTIME if operator in _RUNTIME_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def _constant(self, values: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values), f"constant{len(self._constants)}"))
        return self._constants[-1].name
