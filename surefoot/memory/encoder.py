"""Runs a BERT or XLM-RoBERTa embedding model from the weights that its publisher gives, without PyTorch.

The layers are written as an ONNX graph, because ONNX Runtime releases the GIL once for a whole text. NumPy would
release it for each operation, and a busy worker is slow to return it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy
import onnx
from pydantic import BaseModel
from safetensors import safe_open

_WORDS = "embeddings.word_embeddings.weight"


class _Config(BaseModel):
    model_type: Literal["bert", "xlm-roberta"]
    hidden_act: Literal["gelu"]
    position_embedding_type: Literal["absolute"] = "absolute"
    hidden_size: int
    num_attention_heads: int
    num_hidden_layers: int
    layer_norm_eps: float
    pad_token_id: int


class _Pooling(BaseModel):
    pooling_mode_cls_token: bool = False
    pooling_mode_mean_tokens: bool = False


class Encoder:
    def __init__(self, config: Path, pooling: Path, weights: Path) -> None:
        self._config = _Config.model_validate_json(config.read_bytes())
        self._pooling = _Pooling.model_validate_json(pooling.read_bytes())
        if self._pooling.pooling_mode_cls_token == self._pooling.pooling_mode_mean_tokens:
            raise ValueError("It must use either CLS pooling or mean pooling.")
        self._weights: Any = safe_open(weights, "numpy")
        # XLM-RoBERTa counts positions from after its padding token.
        first = self._config.pad_token_id + 1 if self._config.model_type == "xlm-roberta" else 0
        positions = self._tensor("embeddings.position_embeddings.weight")[first:]
        self._positions = positions + self._tensor("embeddings.token_type_embeddings.weight")[0]

    def graph(self) -> bytes:
        """An ONNX model, which takes the result of `inputs` and gives the text's vector."""
        config = self._config
        layers = [_layer(number, config) for number in range(config.num_hidden_layers)]
        last = f"x{config.num_hidden_layers}"
        pool = f"Gather({last}, zero)" if self._pooling.pooling_mode_cls_token else f"ReduceMean({last}, zero)"
        model = onnx.parser.parse_model(f"""
            <ir_version: 9, opset_import: ["": 20]>
            encoder (float[n, {config.hidden_size}] tokens) => (float[1, {config.hidden_size}] vector)
            <int64[1] zero = {{0}}, int64[2] joined = {{0, -1}},
             int64[3] heads = {{0, {config.num_attention_heads}, -1}},
             float scale = {{{(config.hidden_size / config.num_attention_heads) ** -0.5}}}>
            {{
                {_norm("x0", "tokens", "embeddings", config)}
                {"".join(layers)}
                vector = {pool}
            }}""")
        used = {name for node in model.graph.node for name in node.input}
        for key in self._weights.offset_keys():
            if _name(key) in used:
                model.graph.initializer.append(onnx.numpy_helper.from_array(self._tensor(key), _name(key)))
        return bytes(model.SerializeToString())

    def inputs(self, ids: Sequence[int]) -> dict[str, object]:
        # The table of words is most of the file. Reading single rows keeps it out of the worker's memory.
        words = self._weights.get_slice(_WORDS)
        return {"tokens": numpy.array([words[each] for each in ids], numpy.float32) + self._positions[: len(ids)]}

    def _tensor(self, key: str) -> "numpy.typing.NDArray[numpy.float32]":
        return numpy.asarray(self._weights.get_tensor(key), numpy.float32)


def _layer(n: int, config: _Config) -> str:
    """Self-attention and then a feed-forward network, from the value `x{n}` to `x{n + 1}`."""
    at = f"encoder.layer.{n}"
    by_head = "".join(
        f"""
        {_dense(f"{part}{n}", f"x{n}", f"{at}.attention.self.{part}")}
        {part}_split{n} = Reshape({part}{n}, heads)
        {part}_heads{n} = Transpose<perm = {order}>({part}_split{n})"""
        for part, order in (("query", [1, 0, 2]), ("key", [1, 2, 0]), ("value", [1, 0, 2]))
    )
    return f"""{by_head}
        scores{n} = MatMul(query_heads{n}, key_heads{n})
        scaled{n} = Mul(scores{n}, scale)
        attention{n} = Softmax(scaled{n})
        context_heads{n} = MatMul(attention{n}, value_heads{n})
        context_split{n} = Transpose<perm = [1, 0, 2]>(context_heads{n})
        context{n} = Reshape(context_split{n}, joined)
        {_dense(f"attended{n}", f"context{n}", f"{at}.attention.output.dense")}
        first_sum{n} = Add(attended{n}, x{n})
        {_norm(f"middle{n}", f"first_sum{n}", f"{at}.attention.output", config)}
        {_dense(f"wide{n}", f"middle{n}", f"{at}.intermediate.dense")}
        activated{n} = Gelu(wide{n})
        {_dense(f"narrow{n}", f"activated{n}", f"{at}.output.dense")}
        second_sum{n} = Add(narrow{n}, middle{n})
        {_norm(f"x{n + 1}", f"second_sum{n}", f"{at}.output", config)}"""


def _dense(result: str, value: str, key: str) -> str:
    return f"{result} = Gemm<transB = 1>({value}, {_name(key)}_weight, {_name(key)}_bias)"


def _norm(result: str, value: str, key: str, config: _Config) -> str:
    weights = f"{_name(key)}_LayerNorm_weight, {_name(key)}_LayerNorm_bias"
    return f"{result} = LayerNormalization<epsilon = {config.layer_norm_eps:e}>({value}, {weights})"


def _name(key: str) -> str:
    return key.replace(".", "_")
