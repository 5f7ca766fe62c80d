"""Finding a model's GGUF file: on disk, on the hub, or converted from safetensors once."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from eqsmith.agent.chat import ModelError
from eqsmith.equations.numerics.kernel import Array


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("EQSMITH_CACHE") or home / "eqsmith")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def gguf_file(name: str) -> Path:
    """`name` is a GGUF file, a folder, a hub id, or a hub id followed by /<file>.gguf."""
    try:
        return _found_or_made(name)
    except OSError as error:
        raise ModelError(
            f"Cannot keep {name} on disk: {error}. Set EQSMITH_CACHE to a folder with room."
        ) from None


def _found_or_made(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir() and (ready := sorted(path.glob("*.gguf"))):
        return ready[0]
    stamp = [(str(f.resolve()), f.stat().st_mtime_ns) for f in sorted(path.glob("*.safetensors"))]
    cached = (
        cache_folder()
        / f"{path.name}-{hashlib.sha256(repr(stamp or name).encode()).hexdigest()[:12]}.gguf"
    )
    with FileLock(cached.with_suffix(".lock")):
        if not cached.exists():
            source = path if path.is_dir() else _download(name)
            if source.is_file():
                cached.unlink(missing_ok=True)
                cached.symlink_to(source)
            else:
                print(f"Converting {name} for llama.cpp, once.", file=sys.stderr)
                draft = cached.with_suffix(".part")
                try:
                    convert(source, draft)
                    draft.replace(cached)
                finally:
                    draft.unlink(missing_ok=True)
    return cached


def _download(name: str) -> Path:
    import huggingface_hub as hub

    repository, file = "/".join(name.split("/")[:2]), "/".join(name.split("/")[2:])
    try:
        files = [file] if file else hub.list_repo_files(repository)
        ggufs = [f for f in files if f.endswith(".gguf") and "mmproj" not in f and "-of-" not in f]
        if ggufs:
            preferred = min(
                ggufs, key=lambda f: ("q4_k_m" not in f.lower(), "q8_0" not in f.lower(), f)
            )
            return Path(hub.hf_hub_download(repository, preferred))
        wanted = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
        return Path(hub.snapshot_download(repository, allow_patterns=wanted))
    except Exception as error:  # the hub's client raises its own, httpx's and the system's errors
        cause = str(error).strip().splitlines()[0]
        raise ModelError(f"{name} is not on this disk, and cannot be downloaded: {cause}") from None


def _tensors(folder: Path) -> Iterator[tuple[str, Array]]:
    """Read directly, because NumPy, and so the safetensors package, has no bfloat16."""
    for file in sorted(folder.glob("*.safetensors")):
        raw = np.memmap(file, mode="r")
        length = int.from_bytes(raw[:8].tobytes(), "little")
        header = json.loads(raw[8 : 8 + length].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, last = (8 + length + offset for offset in entry["data_offsets"])
            if entry["dtype"] == "BF16":
                values = (raw[first:last].view("<u2").astype("<u4") << 16).view("<f4")
            else:
                values = raw[first:last].view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
            yield name, np.asarray(values, np.float32).reshape(entry["shape"])


def convert(folder: Path, out: Path) -> None:
    """Write a Llama-architecture model with a byte-level BPE tokenizer as GGUF."""
    import gguf

    try:
        config, tokenizer, chat = (
            json.loads((folder / f"{name}.json").read_bytes())
            for name in ("config", "tokenizer", "tokenizer_config")
        )
    except OSError as error:
        raise ModelError(
            f"{folder} holds no model: {error.strerror}: {Path(error.filename).name}"
        ) from None
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    splitter = json.dumps(tokenizer.get("pre_tokenizer"))
    if (
        config.get("model_type") != "llama"
        or "ByteLevel" not in splitter
        or rope.get("rope_type", "default") != "default"
    ):
        raise ModelError(
            "Only Llama-architecture models with a byte-level tokenizer and plain RoPE are "
            "converted. Name a GGUF copy of this one."
        )
    writer = gguf.GGUFWriter(out, "llama", use_temp_file=True)
    heads = config["num_attention_heads"]
    groups = config.get("num_key_value_heads", heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(rope.get("rope_theta") or config.get("rope_theta", 1e4)))
    writer.add_tokenizer_pre(
        "smollm" if "Digits" in splitter else "llama-bpe" if "Split" in splitter else "gpt-2"
    )
    template = folder / "chat_template.jinja"
    writer.add_chat_template(
        template.read_text("utf-8") if template.exists() else chat.get("chat_template", "chatml")
    )
    _add_vocabulary(writer, config, tokenizer)
    # Four bits nearly double the speed on a CPU, but the smallest models cannot spare the rest.
    bulk = "Q4_0" if config["hidden_size"] >= 2048 else "Q8_0"
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _tensors(folder):
        if count := {"q_proj": heads, "k_proj": groups}.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head, and transformers its two halves.
            values = (
                values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            )
        kind = gguf.GGMLQuantizationType[
            ("Q8_0" if "embed" in name else bulk)
            if values.ndim == 2 and values.shape[1] % 32 == 0
            else "F32"
        ]
        if own_name := names.get_name(name, try_suffixes=(".weight", ".bias")):
            writer.add_tensor(own_name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    texts = {id: text for text, id in tokenizer["model"]["vocab"].items()}
    texts |= {id: token["content"] for id, token in added.items()}
    ids = range(config["vocab_size"])
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([texts.get(id, f"[unused{id}]") for id in ids])
    writer.add_token_types(
        [TokenType.CONTROL if added.get(id, {}).get("special") else TokenType.NORMAL for id in ids]
    )
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in merges]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(int(np.ravel(config["eos_token_id"])[-1]))
    writer.add_add_bos_token(False)
