"""Writes recorded_blocks.txt: random blocks of each format, and their values according to the `gguf` package.

That package lacks Q2_0, which is decoded by the ggml library that comes with llama-cpp-python.
"""

import ctypes
from importlib.util import find_spec
from pathlib import Path

import gguf
import numpy as np

FORMATS = ["F32", "F16", "BF16", "Q4_0", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "Q4_1", "Q2_0"]
FORMATS += ["Q2_K", "Q3_K", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]
Q2_0 = 42


def decode(kind: int, data: np.ndarray) -> np.ndarray:
    if kind != Q2_0:
        return gguf.quants.dequantize(data, gguf.GGMLQuantizationType(kind))
    library = ctypes.CDLL(str(Path(find_spec("llama_cpp").origin).with_name("lib") / "libggml-base.so"))
    values = np.empty(data.size // 18 * 64, np.float32)
    library.dequantize_row_q2_0(data.ctypes, values.ctypes, ctypes.c_int64(values.size))
    return values


def record(name: str, random: np.random.Generator) -> str:
    """One line: the type id, the bytes in hex, then the values."""
    kind = Q2_0 if name == "Q2_0" else gguf.GGMLQuantizationType[name].value
    block_values, block_bytes = (64, 18) if kind == Q2_0 else gguf.GGML_QUANT_SIZES[kind]
    blocks = 32 if block_values == 1 else 2
    while True:
        data = random.integers(0, 256, blocks * block_bytes, dtype=np.uint8)
        with np.errstate(all="ignore"):
            values = decode(kind, data)
        if np.isfinite(values).all():
            return " ".join([str(kind), data.tobytes().hex(), *map(str, values)])


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    lines = [record(name, generator) + "\n" for name in FORMATS]
    Path(__file__).with_name("recorded_blocks.txt").write_text("".join(lines))
