"""Models in the format of sentence-transformers, with random weights, so that tests need not download 480 MB."""

import json

import ml_dtypes
import numpy
from safetensors.numpy import save_file

WORDS = ["[UNK]", "[PAD]", "puppy", "dog", "小狗"]
WIDTH, WIDE = 8, 16


def write_model(folder, model_type="bert"):
    """A BERT with mean pooling, like the default model, or an XLM-RoBERTa with CLS pooling and bfloat16 weights."""
    is_bert = model_type == "bert"
    tables = {"word": len(WORDS), "position": 130, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()}
    parts = {"embeddings.LayerNorm": (WIDTH,)}
    for at in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            parts[f"{at}.attention.{name}"] = (WIDTH, WIDTH)
        parts |= {f"{at}.intermediate.dense": (WIDE, WIDTH), f"{at}.output.dense": (WIDTH, WIDE)}
        parts |= {f"{at}.attention.output.LayerNorm": (WIDTH,), f"{at}.output.LayerNorm": (WIDTH,)}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random, kind = numpy.random.RandomState(0), numpy.float32 if is_bert else ml_dtypes.bfloat16
    (folder / "1_Pooling").mkdir(parents=True)
    weights = {name: random.uniform(-1, 1, shape).astype(kind) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": model_type, "hidden_act": "gelu", "layer_norm_eps": 1e-12, "pad_token_id": 1}
    config |= {"hidden_size": WIDTH, "intermediate_size": WIDE, "num_attention_heads": 2, "num_hidden_layers": 2}
    config |= {"vocab_size": len(WORDS), "max_position_embeddings": 130}
    vocabulary = {"type": "WordLevel", "unk_token": "[UNK]", "vocab": {word: n for n, word in enumerate(WORDS)}}
    files = {
        "config.json": config,
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": is_bert, "pooling_mode_cls_token": not is_bert},
        "tokenizer.json": {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
