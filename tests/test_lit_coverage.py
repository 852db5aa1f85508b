"""Nothing joins the compiler without its lit cases."""

import importlib
import pkgutil
import re
from pathlib import Path

from xdsl.passes import ModulePass

import stepwell.passes
from stepwell.backends.targets import TARGETS
from stepwell.dialects import alu
from stepwell.dialects.context import dialects
from stepwell.passes.registry import PASSES

FILES = {path: path.read_text() for path in Path(__file__).parent.rglob("*.mlir")}
OPS = [op for dialect in dialects() for op in dialect.operations]


def words(text):
    return set(re.findall(r"[\w.-]+", text))


def test_every_pass_is_registered_once():
    defined = {
        member
        for module in pkgutil.walk_packages(stepwell.passes.__path__, "stepwell.passes.")
        for member in vars(importlib.import_module(module.name)).values()
        if isinstance(member, type) and issubclass(member, ModulePass) and "name" in vars(member)
    }
    assert sorted(known.name for known in PASSES) == sorted(known.name for known in defined)


def test_every_pass_and_pipeline_is_in_a_run_line():
    commands = " ".join(re.findall(r"RUN:(.*)", "\n".join(FILES.values())))
    pipelines = re.findall(r"""-p[ =]('[^']*'|"[^"]*"|\S+)""", commands)
    names = {known.name for known in PASSES} | {target.pipeline for target in TARGETS.values()}
    assert names - words(re.sub(r"\{.*?\}", "", " ".join(pipelines))) == set()


def test_every_op_has_a_round_trip():
    text = "\n".join(text for path, text in FILES.items() if path.stem == "round_trip")
    assert {op.name for op in OPS} - words(re.sub(r"//.*", "", text)) == set()


def test_every_numbered_constraint_has_a_case_that_breaks_it():
    case = r"expected-error @\+1 \{\{\((C\d+)\).*\n\s*(?:%.*? = )?([\w.]+)"
    rows = {row.op_type.name for row in alu.ROWS.values()}
    covered = {
        (alu.AluOp.name if name in rows else name, label)
        for label, name in re.findall(case, "\n".join(FILES.values()))
    }
    stated = {
        (op.name, label)
        for op in [*OPS, alu.AluOp]
        for label in re.findall(r"\((C\d+)\)", op.__doc__ or "")
    }
    assert stated - covered == set()
