"""The example pages, exported by their scripts and used in Chromium."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from tokenizers import Tokenizer

from examples import gpt2
from stepwell.frontend.web.browser import chromium, new_page, serving

pytestmark = pytest.mark.slow

SEEDED = """{
  let state = 1;
  Math.random = () => (state = (state * 48271) % (2 ** 31 - 1)) / 2 ** 31;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, pytestconfig, tmp_path):
    """`visit(script, *options)` opens the page that a script names. It must report no error."""
    errors = []

    def open_page(script, *options):
        path = pytestconfig.rootpath / "examples" / script
        command = [sys.executable, path, "--out", tmp_path, *options]
        site = subprocess.check_output(command, text=True).split()[-1]
        address = stack.enter_context(serving(tmp_path / site))
        page = stack.enter_context(new_page(browser))
        page.add_init_script(SEEDED)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{address}?device=wasm")
        page.wait_for_selector("button:enabled")
        return page

    with ExitStack() as stack:
        yield open_page
    assert errors == []


def press(page, label):
    """Returns the status once the button's work is done."""
    page.get_by_role("button", name=label).click()
    page.wait_for_selector("button:enabled")
    return page.inner_text("#status")


def test_digits_are_learnt(visit):
    page = visit("digits.py")
    learnt = re.fullmatch(r"step 600 .* accuracy (.*)%", page.inner_text("#status"))
    restored = re.fullmatch(r"Python's weights .* accuracy (.*)%", press(page, "Python's weights"))
    assert float(learnt[1]) > 90 and float(restored[1]) >= 95


def test_a_lens_is_designed(visit):
    page = visit("wave_page.py", "--size=64")
    page.click("#water")
    assert float(re.search(r"is (.*) times", press(page, "Design"))[1]) > 2
    # How many frames have been drawn by now depends on the machine, so wait for one with waves.
    frame = page.wait_for_function("""() => {
      const pixels = [...water.getContext("2d").getImageData(0, 0, 64, 64).data];
      const has = (sign) => pixels.some((red, i) => !(i % 4) && sign * (red - pixels[i + 2]) > 50);
      return has(1) && has(-1) && pixels;
    }""")
    assert set(frame.json_value()[3::4]) == {255}


def test_gpt2_writes_what_it_does_in_python(visit, wasm):
    name, prompt = "distilbert/distilgpt2", "<b>Café</b> is a word that"
    page = visit("gpt2_page.py", f"--model={name}")
    tokenizer = Tokenizer.from_file(str(gpt2.fetch(name, "tokenizer.json")))
    following = gpt2.generate(gpt2.load(name), tokenizer.encode(prompt).ids, 8)
    for field, text in {"#prompt": prompt, "#count": "8", "#temperature": "0"}.items():
        page.fill(field, text)
    press(page, "Continue")
    assert page.text_content("output") == prompt + tokenizer.decode([*following])

    page.fill("#prompt", "well " * 300)
    assert "must have fewer than 256" in press(page, "Continue")

    text = "It's  naïve:\t12345 日本語 🙂!!!\r\n\n" + gpt2.__doc__
    encode = """async (text) => {
      const { tokens } = await (await fetch("vocabulary.json")).json();
      return (await import("./tokenizer.js")).tokenizer(tokens).encode(text);
    }"""
    assert page.evaluate(encode, text) == tokenizer.encode(text).ids
