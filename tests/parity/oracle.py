"""llama.cpp, through the llama-cpp-python package. Tests that use it skip where that is not installed."""

import ctypes
from contextlib import closing

import gguf
import numpy as np
import pytest


def logits(model, tokens):
    llama_cpp = pytest.importorskip("llama_cpp")
    with closing(llama_cpp.Llama(str(model), logits_all=True, n_threads_batch=1, verbose=False)) as engine:
        engine.eval(tokens)
        return engine.scores[: len(tokens)].copy()


def quantize(model, output, recipe):
    """`recipe` is a name that llama-quantize takes, such as Q4_K_M. All columns are declared equally important."""
    llama_cpp = pytest.importorskip("llama_cpp")
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{recipe}")
    # The formats below three bits are refused without an importance matrix. Its list ends with an empty entry.
    columns = {tensor.name.encode(): int(tensor.shape[0]) for tensor in gguf.GGUFReader(model).tensors}
    ones = np.ones(max(columns.values()), np.float32)
    weights = ones.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
    entries = [(name, weights, count) for name, count in columns.items()]
    parameters.imatrix = (llama_cpp.llama_model_imatrix_data * (len(entries) + 1))(*entries)
    assert llama_cpp.llama_model_quantize(bytes(model), bytes(output), ctypes.byref(parameters)) == 0
    return output
