"""Text as the vectors of a pretrained sentence encoder in ONNX form, from a model hub or a folder."""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from recblend.arrays import Floats
from recblend.errors import SettingError, import_extra
from recblend.kernels.pool import run_blocks

MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS  # spares tokenising what would be cut anyway
TOKENS_A_BATCH = 1024
TOKENIZER, NETWORKS = "tokenizer.json", ("onnx/model.onnx", "model.onnx")


def pinned(encoder: str | os.PathLike[str]) -> str:
    """A name that will still mean this very encoder when items are added: a full path, or `name@commit`."""
    if Path(encoder).is_dir():
        return str(Path(encoder).resolve())
    name = os.fspath(encoder)
    return f"{name.partition('@')[0]}@{_file(name, TOKENIZER).parent.name}"


def embedded(encoder: str, texts: list[str]) -> Floats:
    """The mean of each text's token vectors. A batch holds texts of one length, so none is padded."""
    tokenizer, network = _loaded(encoder)
    tokens = [tokenizer.encode(text[:MAX_CHARACTERS]).ids or [0] for text in texts]
    by_length = defaultdict(list)
    for place, ids in enumerate(tokens):
        by_length[len(ids)].append(place)
    batches = [
        places[start : start + TOKENS_A_BATCH // length]
        for length, places in by_length.items()
        for start in range(0, len(places), TOKENS_A_BATCH // length)
    ]

    def embed(batch: int, _: int) -> Floats:
        return _run(network, np.array([tokens[place] for place in batches[batch]], np.int64))

    vectors = np.concatenate(run_blocks(embed, len(batches), 1, "Embedding text"))
    return vectors[np.argsort(np.concatenate(batches))]


def _run(network: Any, ids: np.ndarray) -> Floats:
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    names = [output.name for output in network.get_outputs()]
    wanted = "sentence_embedding" if "sentence_embedding" in names else names[0]
    (output,) = network.run([wanted], {one.name: inputs[one.name] for one in network.get_inputs()})
    return np.asarray(output.mean(axis=1) if output.ndim == 3 else output, np.float32)


@lru_cache(maxsize=2)
def _loaded(encoder: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reports to its maker unless told so before it starts.
    runtime, tokenizers = import_extra("onnxruntime", "embeddings"), import_extra("tokenizers", "embeddings")
    runtime.disable_telemetry_events()
    local = [Path(encoder, name) for name in NETWORKS if Path(encoder, name).is_file()]
    files = _file(encoder, TOKENIZER), local[0] if local else _file(encoder, NETWORKS[0])
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # The pool runs batches side by side.
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(files[0]))
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=MAX_TOKENS)
        compiled = tokenizer.compile()
        network = runtime.InferenceSession(str(files[1]), options, providers=["CPUExecutionProvider"])
        _run(network, np.zeros((1, 1), np.int64))
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise SettingError(f"{encoder} is not a sentence encoder that can be run: {error}") from error
    return compiled, network


def _file(encoder: str, name: str) -> Path:
    if Path(encoder).is_dir() or Path(encoder).is_absolute():
        if not Path(encoder, name).is_file():
            raise SettingError(f"There is no {Path(encoder, name)}. An encoder needs {TOKENIZER} and {NETWORKS[0]}.")
        return Path(encoder, name)
    hub = import_extra("huggingface_hub", "embeddings")
    repository, _, revision = encoder.partition("@")
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision or None))
    except (OSError, ValueError, hub.errors.HTTPError) as error:
        raise SettingError(
            f"Cannot get {name} of the encoder '{encoder}': {error} Name a folder, or a model on the Hugging Face "
            "hub that has an ONNX export, such as Xenova/all-MiniLM-L6-v2."
        ) from error
