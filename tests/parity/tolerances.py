"""How far two sets of logits may differ. docs/development.md lists the errors measured against these limits."""

import numpy as np

# Random models. With float weights, the error is that of 16-bit caches and of the GPU's 16-bit prefill operands. Block
# formats add the rounding of activations to 8 bits.
FLOAT_WEIGHTS = 0.01
BLOCK_WEIGHTS = 0.06

# Trained weights have outliers, which make the same roundings coarser.
TRAINED_FLOAT_WEIGHTS = 0.02
TRAINED_BLOCK_WEIGHTS = 0.15

# The mean divergence from an f16 cache, in nats, by the types of keys and values.
TRAINED_CACHE_DIVERGENCE = {
    ("bf16", "bf16"): 0.008,
    ("q8_0", "q8_0"): 0.008,
    ("q8_0", "q4_0"): 0.02,
    ("q4_0", "q4_0"): 0.06,
}


def tolerance_for(format_name):
    return FLOAT_WEIGHTS if format_name in ("f32", "f16") else BLOCK_WEIGHTS


def position_errors(actual, expected):
    """At each position, the deviation of the difference as a share of the expected logits' own.

    A shift of all logits alike does not count, since it changes no probability.
    """
    assert actual.shape == expected.shape
    expected = expected.astype(np.float64)
    return (actual - expected).std(axis=1) / expected.std(axis=1)


def mean_divergence(actual, expected):
    """Kullback and Leibler's, of the actual probabilities from the expected ones, over all positions."""
    actual, expected = (x - np.logaddexp.reduce(x.astype(np.float64), axis=1)[:, None] for x in (actual, expected))
    return (np.exp(expected) * (expected - actual)).sum(axis=1).mean()


def assert_close(actual, expected, tolerance):
    errors = position_errors(actual, expected)
    summary = f"error: median {np.median(errors):.4f}, worst {errors.max():.4f} at {errors.argmax()}; limit {tolerance}"
    print(summary)
    assert errors.max() <= tolerance, f"{summary}; over it at {np.flatnonzero(~(errors <= tolerance)).tolist()}"
