"""Inputs for MiniLM."""

import numpy as np


def random_tokens(batch, sequence):
    """Every row but the first may end in padding."""
    random = np.random.default_rng(0)
    lengths = np.array([sequence, *random.integers(1, sequence + 1, batch - 1)])
    mask = (np.arange(sequence) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(30522, size=mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(2, size=mask.shape) * mask,
    }
