"""Writes recorded_blocks.txt: random blocks of each format, and their values according to the `gguf` package."""

from pathlib import Path

import gguf
import numpy as np

FORMATS = ["F32", "F16", "BF16", "Q4_0", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]


def record(name: str, random: np.random.Generator) -> str:
    """One line: the type id, the bytes in hex, then the values."""
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = 32 if block_values == 1 else 2
    while True:
        data = random.integers(0, 256, blocks * block_bytes, dtype=np.uint8)
        with np.errstate(all="ignore"):
            values = gguf.quants.dequantize(data, kind)
        if np.isfinite(values).all():
            return " ".join([str(kind.value), data.tobytes().hex(), *map(str, values)])


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    lines = [record(name, generator) + "\n" for name in FORMATS]
    Path(__file__).with_name("recorded_blocks.txt").write_text("".join(lines))
