import itertools

import numpy as np
import onnx
import pytest

import stepwell as sw
import stepwell.numpy as jnp
from examples import char_gpt
from stepwell import cli, lax
from stepwell.backends.device import DeviceUnavailableError
from stepwell.backends.targets import get_target
from stepwell.frontend.inspection.explain import Explanation
from stepwell.frontend.web.browser import chromium, new_page
from stepwell.passes.pipelines import lowering

X, W = (sw.ShapeDtypeStruct(shape, np.float32) for shape in [(8, 16), (16, 16)])
MARKUP = "</script><img src=x onerror=alert(1)>${data}"


def network(x, w):
    hidden = jnp.tanh(x @ w)
    scores = hidden @ w
    return lax.fori_loop(0, 3, lambda _, y: y @ w, scores)


def explained(f, *args, device="wasm"):
    with sw.default_device(device):
        return sw.jit(f).explain(*args)


@pytest.fixture(scope="module")
def explanation():
    return explained(network, X, W)


def test_every_pass_has_its_ir(explanation):
    stages, texts = explanation.data["stages"], explanation.data["texts"]
    names = [step.name for step in lowering(get_target("wasm").capabilities())]
    assert [stage["name"].split(".")[0] for stage in stages] == ["traced", *names]
    first, last = (texts[dict(stage["parts"])["main"]] for stage in (stages[0], stages[-1]))
    assert "tensor.dot_general" in first and "kernel.launch" in last


def test_boundaries_have_reasons_and_lines(explanation):
    nodes, lines = explanation.data["nodes"], explanation.data["lines"]
    reasons = {lines[line][2]: why for node in nodes for _, line, why, _ in node["stored"]}
    assert reasons["hidden = jnp.tanh(x @ w)"] == "FACTOR"
    assert reasons["scores = hidden @ w"] == "WHOLE"
    assert nodes[1]["inputs"] == [0]
    loop = [node["name"] for node in nodes].index("tensor.for")
    assert (nodes[loop]["depth"], nodes[loop + 1]["depth"]) == (0, 1)


@pytest.mark.parametrize(
    ("name", "word"),
    [("wasm", "(func "), ("webgpu", "@compute"), ("cuda-interpreted", "__global__")],
)
def test_every_group_runs_in_a_kernel_with_source(name, word):
    data = explained(lambda x, w: (jnp.exp(x), w.sum(0)), X, W, device=name).data
    assert sorted(n for kernel in data["kernels"] for n in kernel["nodes"]) == [0, 1]
    schedules = [schedule for kernel in data["kernels"] for _, schedule in kernel["schedules"]]
    assert len(schedules) == 2 and all(schedule["axes"] for schedule in schedules)
    assert all(word in data["texts"][kernel["source"]] for kernel in data["kernels"])


def test_buffers_that_live_together_lie_apart(explanation):
    memory = explanation.data["memory"]
    assert memory["totals"]["arguments"] == 4 * (128 + 256) and len(memory["buffers"]) > 1
    for a, b in itertools.combinations(memory["buffers"], 2):
        if a["first"] <= b["last"] and b["first"] <= a["last"]:
            assert (
                a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]
            )


def test_the_reference_has_nothing_to_explain():
    with pytest.raises(ValueError, match="makes no kernels"):
        explained(jnp.exp, X, device="reference")


def test_the_command_reads_ir_and_onnx(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = sw.jit(jnp.exp).lower(X).as_text()
    (tmp_path / "f.mlir").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "bad.mlir").write_text(text.replace("alu.exp", "alu.what"))
    graph = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    onnx.save(model, "m.onnx")

    def run(*arguments, output="out.html"):
        status = cli.main(["explain", *arguments, "-o", output, "--device", "wasm"])
        return status, capsys.readouterr().err

    assert run("f.mlir") == (0, "")
    assert run("m.onnx", "--dim", "N=4") == (0, "")
    for arguments, error in [
        (["m.onnx"], "--dim N=N"),
        (["bad.mlir"], "bad.mlir:3"),
        (["absent.mlir"], "absent.mlir"),
        (["f.mlir", "--dim", "N=4"], "for ONNX"),
    ]:
        status, message = run(*arguments)
        assert status == 1 and error in message
    assert "<h1>m.onnx</h1>" in (tmp_path / "out.html").read_text()
    assert "overwrite" in run("f.mlir", output="f.mlir")[1]


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium(webgpu=False) as browser:
            yield browser
    except DeviceUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def show(browser, tmp_path):
    """`show(explanation, place)` is the page. It may raise no error, and ask for no other file."""
    with new_page(browser) as page:
        troubles, paths = [], {}
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda r: r.is_navigation_request() or troubles.append(r))

        def show(explanation, place):
            if id(explanation) not in paths:
                paths[id(explanation)] = tmp_path / f"{len(paths)}.html"
                explanation.save(paths[id(explanation)])
            page.goto(f"{paths[id(explanation)].as_uri()}#{place}")
            page.wait_for_selector(f'body[data-shown="{place}"]')
            return page

        yield show
        assert troubles == []


def test_a_reader_goes_from_a_line_to_its_kernel(show, explanation):
    page = show(explanation, "graph/0")
    assert "factor of a contraction" in page.inner_text("section")
    page.fill("input", "whole")
    page.press("input", "Enter")
    page.wait_for_selector('body[data-shown="graph/1"]')
    assert "scores = hidden @ w" in page.inner_text("section")
    assert page.locator("path.in").count() == 1
    page.click('section a[href^="#kernels"]')
    page.wait_for_selector("main.kernels")
    assert "Schedule" in page.inner_text("section") and "(func " in page.inner_text("pre")
    page.click("nav >> text=Memory")
    page.wait_for_selector("main.memory")
    assert page.locator("rect").count() == len(explanation.data["memory"]["buffers"])


def test_diffs_are_shortest_and_give_both_texts_back(show, explanation):
    rng = np.random.default_rng(0)
    texts = [[f"line {i}" for i in rng.integers(0, 4, rng.integers(1, 9))] for _ in range(10)]
    stages = [{"name": "pass", "seconds": 0, "parts": [["main", n]]} for n in range(len(texts))]
    made = Explanation({**explanation.data, "stages": stages, "texts": [*map("\n".join, texts)]})
    for n, (old, new) in enumerate(itertools.pairwise(texts), 1):
        blocks = show(made, f"passes/{n}").locator("pre").all_text_contents()
        lines = "\n".join(blocks).splitlines()
        assert [line[2:] for line in lines if line[0] != "+"] == old
        assert [line[2:] for line in lines if line[0] != "-"] == new
        common = np.zeros((len(old) + 1, len(new) + 1), int)
        for (i, a), (j, b) in itertools.product(enumerate(old), enumerate(new)):
            common[i + 1, j + 1] = max(common[i, j] + (a == b), common[i, j + 1], common[i + 1, j])
        assert sum(line[0] == " " for line in lines) == common[-1, -1]


def test_a_users_text_stays_text(show, tmp_path):
    path, scope = tmp_path / "<b>é.py", {}
    path.write_text(f"def f(x): return -x  # {MARKUP}\n", encoding="utf-8")
    exec(compile(path.read_text(encoding="utf-8"), path, "exec"), scope)
    scope["f"].__name__ = MARKUP
    page = show(explained(scope["f"], X), "graph/0")
    assert page.inner_text("h1") == MARKUP
    assert MARKUP in page.inner_text("section") and "<b>é.py:1" in page.inner_text("section")
    assert page.locator("img, b").count() == 0


def test_a_function_without_kernels(show):
    nothing = explained(lambda x: x, X)
    for view in ("graph", "kernels", "memory"):
        assert "nothing to list" in show(nothing, f"{view}/0").inner_text("section")


@pytest.mark.slow
def test_a_gpt_sized_step_makes_a_small_page(show):
    state = char_gpt.initial_state.eval_shape(768, 12)
    with sw.default_device("wasm"):
        large = char_gpt.train.explain(state, sw.ShapeDtypeStruct((10**5,), np.uint8))
    assert len(large.data["nodes"]) > 400 and len(large.html) < 2 * 2**20
    places = [f"passes/{n}" for n in range(len(large.data["stages"]))]
    for place in [*places, "graph/400", "kernels/9", "memory/9"]:
        assert show(large, place).locator("*").count() < 20_000
