"""A real model, compiled once and run at several shapes."""

import numpy as np
import onnxruntime
import pytest
from minilm import random_tokens

import braze


@pytest.fixture(scope="module")
def executable(minilm_file):
    return braze.compile(minilm_file)


@pytest.fixture(scope="module")
def session(minilm_file):
    return onnxruntime.InferenceSession(minilm_file)


@pytest.mark.parametrize(("batch", "sequence"), [(1, 13), (1, 128), (7, 61), (2, 500)])
def test_matches_onnxruntime(executable, session, batch, sequence):
    feed = random_tokens(batch, sequence)
    (expected,) = session.run(None, feed)
    np.testing.assert_allclose(
        executable.run(feed)["last_hidden_state"],
        expected,
        rtol=0,
        atol=1e-4 * np.abs(expected).max(),
        strict=True,
    )


def test_a_token_outside_the_vocabulary_is_refused(executable):
    feed = random_tokens(1, 5)
    feed["input_ids"][0, 3] = 40000
    with pytest.raises(braze.Error, match="40000"):
        executable.run(feed)


def test_more_tokens_than_positions_are_refused(executable):
    with pytest.raises(braze.Error, match="513"):
        executable.run(random_tokens(1, 513))


@pytest.mark.usefixtures("minilm_file")
def test_the_example_finds_paraphrases_closer_than_unrelated_sentences(run_program):
    lines = run_program("examples/embed_sentences.py").stdout.splitlines()
    similarities = [float(line.split()[0]) for line in lines]
    assert len(lines) == 6
    assert any("cat" in line and "kitten" in line for line in lines[:2])
    assert any("bank" in line and "Borrowing" in line for line in lines[:2])
    assert min(similarities[:2]) > max(similarities[2:]) + 0.2
