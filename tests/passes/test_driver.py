"""The driver: order, stamps, the collector, and what becomes of a pass's failure."""

import gc
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from stepwell.dialects.context import parse, to_text
from stepwell.dialects.replay import entry
from stepwell.passes import driver

TEXT = """
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = alu.neg %x : tensor<f32> loc("model.py":12:5)
  func.return %0 : tensor<f32>
}
"""


@dataclass(frozen=True)
class Note(ModulePass):
    """Appends a letter to the module's notes."""

    name = "note"
    letter: str

    def apply(self, ctx, op):
        op.attributes["notes"] = StringAttr((driver.stamp(op, "notes") or "") + self.letter)


def doing(action):
    @dataclass(frozen=True)
    class Act(ModulePass):
        name = "act"
        times: int = 2

        def apply(self, ctx, op):
            action(op)

    return Act()


def raising(error):
    def action(module):
        raise error

    return doing(action)


@pytest.fixture(autouse=True)
def reproducers_in(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def reproducer(error):
    return Path(re.search(r"stepwell-opt (\S+) -p 'act{times=2}'", str(error))[1]).read_text()


def test_each_dump_resumes_where_it_was_taken():
    passes, dumps = [Note(letter) for letter in "abc"], {}

    def dump(step, module):
        dumps[step] = to_text(module)

    timings = driver.run(parse(TEXT), passes, resumable=True, dump=dump)
    assert [timing.step for timing in timings] == list(dumps) == ["note", "note.2", "note.3"]
    for text in dumps.values():
        module = parse(text)
        driver.run(module, passes, resumable=True)
        assert driver.stamp(module, "notes") == "abc"


def test_a_plain_run_neither_stamps_nor_skips():
    module = parse(TEXT)
    driver.run(module, [Note("a")])
    driver.run(module, [Note("a")])
    assert module.attributes == {"notes": StringAttr("aa")}


def test_a_stamp_from_another_pipeline_is_refused():
    module = parse(TEXT)
    driver.run(module, [Note("a")], resumable=True)
    with pytest.raises(DiagnosticException, match="cannot resume after `note`"):
        driver.run(module, [doing(id)], resumable=True)


def test_the_collector_pauses_and_resumes_even_after_a_failure():
    states = []
    with pytest.raises(TypeError):
        driver.run(
            parse(TEXT), [doing(lambda _: states.append(gc.isenabled())), raising(TypeError)]
        )
    assert states == [False] and gc.isenabled()


@pytest.mark.parametrize("error", [TypeError("f64"), MemoryError("4 GiB"), DiagnosticException()])
def test_a_refusal_passes_through(error):
    with pytest.raises(type(error)) as caught:
        driver.run(parse(TEXT), [raising(error)])
    assert caught.value is error


@pytest.mark.parametrize("error", [KeyError("lost"), VerifyException("(C1) lost")])
def test_a_bug_names_its_pass_and_saves_the_ir(error):
    with pytest.raises(driver.InternalError, match=r"the pass `act` .*lost") as caught:
        driver.run(parse(TEXT), [raising(error)], verify=False)
    assert caught.value.__cause__ is error
    saved = to_text(parse(reproducer(caught.value)), locations=True)
    assert 'alu.neg %x : tensor<f32> loc("model.py":12:5)' in saved


def test_invalid_ir_is_blamed_on_the_pass_that_left_it(monkeypatch):
    def use_own_result(module):
        negation = entry(module).body.block.first_op
        negation.operands = negation.results

    monkeypatch.setenv("STEPWELL_VERIFY", "1")
    with pytest.raises(driver.InternalError, match=r"left invalid IR: model\.py:12:5") as caught:
        driver.run(parse(TEXT), [doing(use_own_result)])
    assert to_text(parse(reproducer(caught.value))) == to_text(parse(TEXT))
