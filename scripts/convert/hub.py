"""Finds a checkpoint on disk or on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors"]


def checkpoint_folder(source: str) -> Path:
    """A source that is not a folder is a name on the hub, and is downloaded to the hub's cache."""
    return Path(source if Path(source).is_dir() else snapshot_download(source, allow_patterns=FILES))
