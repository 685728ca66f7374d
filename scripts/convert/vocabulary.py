"""Turns a checkpoint's BPE tokenizer and chat template into GGUF keys."""

import json
import re

import gguf
from gguf import TokenType

from .checkpoint import Checkpoint, Config, ConversionError

FALLBACK_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def pre_tokenizer_name(architecture: str, tokenizer: Config) -> str:
    """GGUF names the rule that splits text. Qwen's architectures have one each; `llama` serves many."""
    if architecture in ("qwen3", "qwen3moe"):
        return "qwen2"
    if architecture != "llama":
        return "qwen35"
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        raise ConversionError("of the llama tokenizers, only SmolLM's can be converted")
    return "smollm"


def add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    tokenizer = json.loads((checkpoint.folder / "tokenizer.json").read_text(encoding="utf-8"))
    is_gemma = checkpoint.architecture == "gemma4"
    writer.add_tokenizer_model("gemma4" if is_gemma else "gpt2")
    if not is_gemma:
        writer.add_tokenizer_pre(pre_tokenizer_name(checkpoint.architecture, tokenizer))

    known = {
        index: (text, TokenType.BYTE if is_gemma and FALLBACK_BYTE.fullmatch(text) else TokenType.NORMAL)
        for text, index in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED)
    size = checkpoint.config["vocab_size"]
    entries = [known.get(index, (f"[PAD{index}]", TokenType.UNUSED)) for index in range(size)]
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([kind for _, kind in entries])

    special = gguf.SpecialVocab(checkpoint.folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", is_gemma)
    special.add_to_gguf(writer, quiet=True)
