"""Headway's logits, by way of tests/tools/logits.cpp."""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(os.environ.get("HEADWAY_BUILD", Path(__file__).parents[2] / "build")) / "logits"
NO_SUCH_DEVICE = 77
DEVICES = ["cpu", "cuda"]

# The phase and rows of each pass, repeated until the text ends. The sizes straddle DeltaNet chunks and indexer blocks.
SCHEDULES = {
    "prefill": [("prefill", 512)],
    "decode": [("decode", 1)],
    "mixed": [
        ("prefill", 70),
        *(("decode", rows) for rows in (1, 16, 16, 3, 5)),
        ("prefill", 2),
        ("prefill", 33),
        ("decode", 4),
    ],
}


def passes(tokens, schedule):
    start = 0
    for phase, rows in itertools.cycle(SCHEDULES[schedule]):
        if start >= len(tokens):
            return
        yield " ".join([phase, *map(str, tokens[start : start + rows])])
        start += rows


def logits(model, tokens, device="cpu", schedule="prefill", keys="f16", values="f16"):
    """[positions][vocabulary]. Skips the test if the device is not there."""
    request = "\n".join(passes(tokens, schedule)).encode()
    result = subprocess.run([PROGRAM, model, device, keys, values], input=request, capture_output=True, timeout=600)
    if result.returncode == NO_SUCH_DEVICE:
        pytest.skip(result.stderr.decode().strip())
    assert result.returncode == 0, result.stderr.decode()
    return np.frombuffer(result.stdout, np.float32).reshape(len(tokens), -1)
