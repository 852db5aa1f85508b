"""Damaged IR is refused with a place, or else is valid and prints as text that reads back."""

import random
import re
from pathlib import Path

import pytest
from xdsl.utils.exceptions import ParseError

from stepwell.dialects.context import parse, to_text
from stepwell.dialects.errors import OpError
from stepwell.dialects.verifier import verify

NUMBERS = ["0", "1", "-1", "7", str(2**31), str(10**30)]


def specimens():
    """Each function and kernel of the round trips, in both printed forms, as tokens."""
    for path in sorted(Path(__file__).parent.rglob("round_trip.mlir")):
        for op in parse(path.read_text()).ops:
            for generic in (False, True):
                yield re.findall(r"\d+|[%@!#^]?[\w.]+|\s+|.", to_text(op, generic=generic))


def damage(tokens, rng):
    """Mostly puts a token in the place of a similar one, so that the verifiers get their turn."""
    tokens = tokens.copy()
    for _ in range(rng.randint(1, 2)):
        place = rng.choice([i for i, token in enumerate(tokens) if token.strip()])
        token = tokens[place]
        if rng.random() < 0.2:
            del tokens[place : place + rng.randint(1, 4)]
        elif token.isdigit():
            tokens[place] = rng.choice(NUMBERS)
        else:
            tokens[place] = rng.choice([other for other in tokens if other[0] == token[0]])
    return "".join(tokens)


@pytest.mark.parametrize("rounds", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_damaged_text(rounds):
    rng, accepted = random.Random(rounds), 0
    for tokens in specimens():
        for _ in range(rounds):
            try:
                module = parse(damage(tokens, rng))
                verify(module)
            except (ParseError, OpError) as error:
                assert re.match(r"<string>:\d+:\d+", str(error))
                continue
            accepted += 1
            assert to_text(parse(text := to_text(module))) == text
    assert accepted
