"""Turns a checkpoint's byte-level BPE tokenizer and chat template into GGUF keys."""

import json

import gguf
from gguf import TokenType

from .checkpoint import Checkpoint, Config, ConversionError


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
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer_name(checkpoint.architecture, tokenizer))

    known = {index: (text, TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED)
    size = checkpoint.config["vocab_size"]
    entries = [known.get(index, (f"[PAD{index}]", TokenType.UNUSED)) for index in range(size)]
    writer.add_token_list([text for text, _ in entries])
    writer.add_token_types([kind for _, kind in entries])

    special = gguf.SpecialVocab(checkpoint.folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)
