import numpy as np
import pytest

import stepwell as sw
from examples import char_gpt

TEXT = "Señor, the quick brown fox jumps over the lazy dog. ".encode() * 8


def test_training_resumes_as_if_it_had_never_stopped(wasm, tmp_path, capsys):
    def fit(steps, name):
        return char_gpt.fit(TEXT, steps, tmp_path / name, features=8, depth=1)

    whole, early, resumed = fit(30, "whole"), fit(1, "parts"), fit(30, "parts")
    for x, y in zip(sw.tree.leaves(whole), sw.tree.leaves(resumed), strict=True):
        np.testing.assert_array_equal(x, y)
    assert "resuming from step 1 " in capsys.readouterr().out
    text = np.frombuffer(TEXT, np.uint8)
    assert float(char_gpt.train(whole, text)[1]) < float(char_gpt.train(early, text)[1]) - 0.1


def test_a_short_text_is_refused(tmp_path):
    with pytest.raises(ValueError, match="longer than 64 bytes"):
        char_gpt.fit(b"too short", 1, tmp_path / "state")


@pytest.mark.slow
def test_the_command_learns_a_sentence(command, tmp_path):
    (tmp_path / "text").write_bytes(TEXT)
    output = command(
        char_gpt, tmp_path / "text", "--steps", 100, "--checkpoint", tmp_path / "state"
    )
    assert output.count("Señor, the quick brown fox jumps over the lazy dog.") >= 5
