"""Text as the vectors of a pretrained sentence encoder in ONNX form, from a model hub or a folder."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from recblend.arrays import Floats
from recblend.errors import RecblendError, SettingError, import_extra
from recblend.kernels.pool import run_blocks

MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS  # spares tokenising what would be cut anyway
TOKENS_A_BATCH = 1024
TOKENIZER, NETWORKS, POOLING = "tokenizer.json", ("onnx/model.onnx", "model.onnx"), "1_Pooling/config.json"
# Weights that do not fit into the network's file lie beside it, under any name. So do its quantised variants.
DOWNLOADED, VARIANTS = [TOKENIZER, POOLING, "onnx/*"], ["onnx/model[!.]*", "onnx/?*model*.onnx*"]
MEAN = ("mean",)
NEWEST_PYTHON = (3, 14)  # that ONNX Runtime has a build for

# The pooling modes of Sentence Transformers, in the order in which it joins them: each one's flag in the settings,
# and its function of an array of texts by tokens by dimensions.
POOLERS: dict[str, tuple[str, Callable[[Floats], Any]]] = {
    "cls": ("cls_token", lambda tokens: tokens[:, 0]),
    "max": ("max_tokens", lambda tokens: tokens.max(axis=1)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(axis=1)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda tokens: tokens.sum(axis=1) / tokens.shape[1] ** 0.5),
    "weightedmean": ("weightedmean_tokens", lambda tokens: np.average(tokens, 1, 1 + np.arange(tokens.shape[1]))),
    "lasttoken": ("lasttoken", lambda tokens: tokens[:, -1]),
}


def pinned(encoder: str | os.PathLike[str]) -> str:
    """A name that will still mean this very encoder when items are added: a full path, or `name@commit`."""
    if Path(encoder).is_dir():
        return str(Path(encoder).resolve())
    name = os.fspath(encoder)
    return f"{name.partition('@')[0]}@{folder_of(name).name}"


def pooling_of(encoder: str) -> tuple[str, ...]:
    """How the encoder's makers turn token vectors into one. Where they do not say, it is the mean."""
    path = folder_of(encoder) / POOLING
    if not path.is_file():
        return MEAN
    try:
        settings = json.loads(path.read_bytes())
        flagged = [mode for mode, (flag, _) in POOLERS.items() if settings.get(f"pooling_mode_{flag}")]
        named = settings.get("pooling_mode") or flagged or MEAN
        modes = (named,) if isinstance(named, str) else tuple(named)
        unknown = set(modes) - set(POOLERS)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise SettingError(f"The pooling settings in {path} cannot be read: {error}") from error
    if unknown:
        raise SettingError(f"{path} asks for the pooling {unknown.pop()!r}. The known ones are {', '.join(POOLERS)}.")
    return modes


def embedded(encoder: str, texts: list[str], pooling: tuple[str, ...] = MEAN) -> Floats:
    """A vector for each text. A batch holds texts of one length, so none is padded."""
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
        return _run(network, np.array([tokens[place] for place in batches[batch]], np.int64), pooling)

    vectors = np.concatenate(run_blocks(embed, len(batches), 1, "Embedding text"))
    return vectors[np.argsort(np.concatenate(batches))]


def _run(network: Any, ids: np.ndarray, pooling: tuple[str, ...]) -> Floats:
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    names = [output.name for output in network.get_outputs()]
    wanted = "sentence_embedding" if "sentence_embedding" in names else names[0]
    (output,) = network.run([wanted], {one.name: inputs[one.name] for one in network.get_inputs()})
    if output.ndim == 3:
        output = np.hstack([POOLERS[mode][1](output) for mode in pooling])
    return np.asarray(output, np.float32)


@lru_cache(maxsize=2)
def _loaded(encoder: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reports to its maker unless told so before it starts.
    runtime, tokenizers = _library("onnxruntime"), _library("tokenizers")
    runtime.disable_telemetry_events()
    folder = folder_of(encoder)
    tokenizer_file, network_file = _first_file(folder, TOKENIZER), _first_file(folder, *NETWORKS)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # The pool runs batches side by side.
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file))
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=MAX_TOKENS)
        compiled = tokenizer.compile()
        if weights := _linked_weights(network_file):
            sizes = [len(content) for content in weights.values()]
            options.add_external_initializers_from_files_in_memory(list(weights), list(weights.values()), sizes)
        network = runtime.InferenceSession(str(network_file), options, providers=["CPUExecutionProvider"])
        _run(network, np.zeros((1, 1), np.int64), MEAN)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise SettingError(f"{encoder} is not a sentence encoder that can be run: {error}") from error
    return compiled, network


def _linked_weights(network_file: Path) -> dict[str, np.memmap]:
    """The hub's cache links each file to a folder of its own, and ONNX Runtime refuses to follow such links."""
    links = [path for path in network_file.parent.iterdir() if path.is_symlink() and path.suffix != ".onnx"]
    return {path.name: np.memmap(path, mode="c") for path in links if path.is_file() and path.stat().st_size}


def _first_file(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise SettingError(
        f"There is no {folder / names[0]}. An encoder needs {TOKENIZER} and {NETWORKS[0]}, as in "
        "Xenova/all-MiniLM-L6-v2."
    )


def folder_of(encoder: str) -> Path:
    """Downloads an encoder from the hub, unless its cache has it."""
    if Path(encoder).is_dir() or Path(encoder).is_absolute():
        return Path(encoder)
    hub = _library("huggingface_hub")
    repository, _, revision = encoder.partition("@")
    try:
        wanted = {"revision": revision or None, "allow_patterns": DOWNLOADED, "ignore_patterns": VARIANTS}
        return Path(hub.snapshot_download(repository, **wanted))
    except (OSError, ValueError, OverflowError, hub.errors.HTTPError) as error:  # A timeout can overflow.
        raise SettingError(
            f"Cannot get the encoder '{encoder}': {error} Name a folder, or a model on the Hugging Face hub that has "
            "an ONNX export, such as Xenova/all-MiniLM-L6-v2."
        ) from error


def _library(name: str) -> ModuleType:
    if sys.version_info[:2] > NEWEST_PYTHON and not find_spec("onnxruntime"):
        needed = ".".join(map(str, NEWEST_PYTHON))
        raise RecblendError(
            f"Embedding text needs Python {needed}, since ONNX Runtime has no build for a later one. Install recblend "
            f"with its 'embeddings' extra under Python {needed}."
        )
    return import_extra(name, "embeddings")
