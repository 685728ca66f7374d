"""Records what `transformers` makes of each random model: python -m tests.parity.record [ARCHITECTURE...]

A choice of experts or attention blocks can flip on a near tie, and the logits then differ for good reason. So each
token of the text is picked such that no choice is close, and the tests can hold every position to the tolerance.
"""

import copy
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch.overrides import TorchFunctionMode
from transformers import AutoConfig, AutoModelForCausalLM, Cache, PreTrainedModel

from tests.parity.random_models import BOUNDARY_TOKEN, CONFIGS, Recording, checkpoint_tensors, write_checkpoint

TEXT_LENGTH = 200
BOUNDARY_EVERY = 30
CANDIDATES_AT_ONCE = 24
SMALLEST_MARGIN = 0.04


class Margins(TorchFunctionMode):
    """Notes, for every top-k, by what share the last value kept exceeds the first one dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[torch.Tensor] = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function in (torch.topk, torch.Tensor.topk):
            values, kept = arguments if len(arguments) == 2 else (arguments[0], keywords["k"])
            if values.shape[-1] > kept:
                last, dropped = values.sort(descending=True).values[..., kept - 1 : kept + 1].unbind(-1)
                self.seen.append((1 - dropped / last).nan_to_num().ravel())
        return function(*arguments, **(keywords or {}))

    def smallest(self, rows: int) -> torch.Tensor:
        """Routers choose for all rows at once and indexers row by row, so either way the rows come in order."""
        return torch.cat([torch.ones(rows), *self.seen]).view(-1, rows).amin(0)


def checkpoint_layout(architecture: str, folder: Path) -> dict:
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**copy.deepcopy(CONFIGS[architecture])))
    # Experts are saved either fused or one by one; the models cover both forms.
    model.save_pretrained(folder, save_original_format=architecture not in ("qwen3moe", "qwen35moe"))
    tensors = load_file(folder / "model.safetensors")
    return {
        "shapes": {name: values.shape for name, values in tensors.items() if values.dtype != np.int64},
        "constants": {name: values.tolist() for name, values in tensors.items() if values.dtype == np.int64},
    }


def load_model(folder: Path) -> PreTrainedModel:
    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    return model


def first_decisive(model: PreTrainedModel, cache: Cache | None, candidates: torch.Tensor) -> tuple[int, Cache]:
    """The first candidate with no close choice, and the cache after it."""
    for batch in candidates.split(CANDIDATES_AT_ONCE):
        copies = copy.deepcopy(cache)
        if copies is not None:
            copies.reorder_cache(torch.zeros_like(batch))
        with Margins() as margins:
            copies = model(batch[:, None], past_key_values=copies, use_cache=True).past_key_values
        decisive = (margins.smallest(len(batch)) >= SMALLEST_MARGIN).nonzero()
        if len(decisive):
            copies.reorder_cache(decisive[0])
            return int(batch[decisive[0]]), copies
    raise RuntimeError("every token leads to a close choice; lower SMALLEST_MARGIN")


def decisive_text(model: PreTrainedModel) -> list[int]:
    torch.manual_seed(0)
    tokens: list[int] = []
    cache = None
    while len(tokens) < TEXT_LENGTH:
        candidates = torch.randperm(model.config.vocab_size)
        if tokens and BOUNDARY_TOKEN not in tokens[-BOUNDARY_EVERY:]:
            candidates = torch.cat([torch.tensor([BOUNDARY_TOKEN]), candidates])
        token, cache = first_decisive(model, cache, candidates)
        tokens.append(token)
    return tokens


@torch.no_grad()
def logits_of(model: PreTrainedModel, tokens: list[int]) -> np.ndarray:
    return model(torch.tensor([tokens])).logits[0].numpy()


@torch.no_grad()
def record(architecture: str, folder: Path) -> None:
    layout = checkpoint_layout(architecture, folder)
    model = load_model(write_checkpoint(folder, CONFIGS[architecture], checkpoint_tensors(architecture, layout)))
    tokens = decisive_text(model)
    Recording(layout, tokens, logits_of(model, tokens)).save(architecture)


if __name__ == "__main__":
    for name in sys.argv[1:] or CONFIGS:
        with tempfile.TemporaryDirectory() as scratch:
            record(name, Path(scratch))
