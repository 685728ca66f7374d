"""Converts a Hugging Face checkpoint to GGUF."""
