"""Records llama.cpp's logits for one random model, for where it is absent: python -m tests.parity.record_llama_cpp"""

import tempfile
from pathlib import Path

import numpy as np

from scripts.convert.writer import convert
from tests.parity import oracle
from tests.parity.random_models import CONFIGS, RECORDINGS, Recording, recorded_tensors, write_checkpoint

ARCHITECTURE = "qwen4exp"
FORMAT = "q8_0"
PATH = RECORDINGS / f"{ARCHITECTURE}-{FORMAT}-llama-cpp.npy"


def record(folder: Path) -> None:
    checkpoint = write_checkpoint(folder, CONFIGS[ARCHITECTURE], recorded_tensors(ARCHITECTURE))
    model = convert(checkpoint, folder / "model.gguf", FORMAT)
    np.save(PATH, oracle.logits(model, Recording.load(ARCHITECTURE).tokens).astype(np.float16))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
