"""The IR holds all the state between passes: a dump after any of them gives the same source."""

import re

import pytest

from stepwell import opt
from stepwell.backends.targets import TARGETS
from stepwell.dialects.context import to_text
from stepwell.passes.pipelines import lowering

from ..specimens import SPECIMENS, traced

FAST = ("loops",)


@pytest.fixture
def compile_text(tmp_path, capsys):
    def compile_text(text, target, *flags):
        (tmp_path / "dump.mlir").write_text(text)
        arguments = ["-p", target.pipeline, "-t", target.language, *flags]
        return opt.main([str(tmp_path / "dump.mlir"), *arguments]), *capsys.readouterr()

    return compile_text


def dumps(errors):
    return dict(re.findall(r"(?s)// IR after (\S+)\n(.*?)(?=// -----|\Z)", errors))


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize(
    "name",
    [name if name in FAST else pytest.param(name, marks=pytest.mark.slow) for name in SPECIMENS],
)
def test_every_dump_gives_the_same_source(name, target, compile_text):
    status, source, errors = compile_text(to_text(traced(name)[0]), target, "--print-ir-after-all")
    assert status == 0, errors[-2000:]
    assert len(dumps(errors)) == len(lowering(target.capabilities()))
    for step, text in dumps(errors).items():
        assert compile_text(text, target) == (0, source, ""), f"after {step}"


def test_a_dump_is_tied_to_its_target_once_a_pass_has_depended_on_it(compile_text):
    text = to_text(traced("complex")[0])
    stages = dumps(compile_text(text, TARGETS["webgpu"], "--print-ir-after-all")[2])
    assert compile_text(stages["inline"], TARGETS["cuda"]) == compile_text(text, TARGETS["cuda"])
    status, _, errors = compile_text(stages["fuse"], TARGETS["cuda"])
    assert status == 1 and "this IR is lowered for webgpu, not cuda" in errors
