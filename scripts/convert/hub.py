"""Finds a checkpoint on disk or on the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from .checkpoint import ConversionError

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors"]


def checkpoint_folder(source: str) -> Path:
    """A source that is not a folder is a name on the hub, and is downloaded to the hub's cache."""
    if Path(source).is_dir():
        return Path(source)
    try:
        return Path(snapshot_download(source, allow_patterns=FILES))
    except HFValidationError as error:
        raise ConversionError("it is neither a folder nor a hub name of the form owner/model") from error
