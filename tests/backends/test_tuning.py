"""The tuner keeps the schedule that measures fastest, for this process and for later ones."""

import numpy as np
import pytest

import stepwell as sw
from stepwell.backends import compilation, tuning

A, B = (np.round(np.random.default_rng(n).normal(size=(48, 48))).astype("f4") for n in (0, 1))


def dense():
    return sw.jit(lambda a, b: sw.nn.relu(a @ b))


@pytest.fixture
def tried(monkeypatch, tmp_path):
    """The schedules that were timed. A scripted clock makes the second the quickest."""
    monkeypatch.setenv("STEPWELL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STEPWELL_CACHE_BYTES", str(2**28))
    monkeypatch.setattr(tuning, "CANDIDATES", 3)
    schedules, program, measure = [], tuning._Tune._program, tuning.measure

    def recorded(self, op, schedule):
        schedules.append(schedule)
        return program(self, op, schedule)

    def scripted(*arguments):
        assert measure(*arguments) > 0
        return 1.0 if len(schedules) == 2 else 2.0

    monkeypatch.setattr(tuning._Tune, "_program", recorded)
    monkeypatch.setattr(tuning, "measure", scripted)
    return schedules


def test_the_winner_is_used_and_kept(device, tried, monkeypatch):
    built, build = [], type(device).build

    def recorded(self, module, **options):
        built.append([op.schedule.data for op in module.ops if hasattr(op, "schedule")])
        return build(self, module, **options)

    monkeypatch.setattr(type(device), "build", recorded)
    with sw.tuning():
        np.testing.assert_array_equal(dense()(A, B), np.maximum(A @ B, 0))
    assert len(set(tried)) == 3 and built[-1] == [tried[1]]

    # Another program with the same kernel is not timed again.
    with sw.tuning():
        sw.jit(lambda b, a: sw.nn.relu(a @ b))(B, A)
    assert len(tried) == 3 and built[-1] == [tried[1]]

    # An ordinary call finds the tuned code on the disk.
    monkeypatch.setattr(compilation, "_lower_and_build", None)
    np.testing.assert_array_equal(dense()(A, B), np.maximum(A @ B, 0))
