"""`export`: from Python functions and their state to a directory that JavaScript can import."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import save_file
from xdsl.dialects.builtin import ModuleOp

from stepwell._collector import collector_paused
from stepwell.backends.web.programs import BUILDERS, Build
from stepwell.backends.web.scripts import RUNTIME, script
from stepwell.dialects.builder import outside
from stepwell.frontend import tree
from stepwell.frontend.array import spec_of
from stepwell.frontend.config import default_device
from stepwell.frontend.specs import ShapeDtypeStruct
from stepwell.frontend.tracing import specs_of
from stepwell.frontend.web import recording
from stepwell.frontend.web.declarations import RESERVED, declarations
from stepwell.frontend.web.directory import replacing
from stepwell.frontend.web.functions import Function, Signature, Variant
from stepwell.frontend.web.interface import TYPED_ARRAYS, Leaf, describe, leaf
from stepwell.frontend.web.recording import to_host

_LESS = r"\u003c"
"""So that no name can end a `<script>` into which a bundler puts the module."""


def export(
    directory: str | os.PathLike[str],
    *,
    functions: Mapping[str, Function | Sequence[Function]],
    state: Any = None,
    devices: Sequence[str] = ("webgpu", "wasm"),
    record: bool = True,
) -> Path:
    """Writes an ES module, `index.js`, that runs `functions` in a browser or in Node.

    `state` is a pytree of arrays, which stays on the device between calls. A list of `Function`s
    exports one name for several shapes. With `record`, each function is also run on its examples,
    so that `stepwell verify` has results to compare with. Returns the directory.
    """
    if not devices or not set(devices) <= BUILDERS.keys():
        raise ValueError(f"web.export: devices must be a list of {[*BUILDERS]}, not {devices!r}")
    skeleton, weights = _weights(state)
    with default_device("wasm"):  # Tracing uploads large constants, which must not need a GPU.
        variants = [Variant.of(name, source, state) for name, source in _sources(functions)]
    constants = _Constants()
    signatures = [
        variant.signature(number, list(map(constants.add, variant.traced.captures)))
        for number, variant in enumerate(variants)
    ]
    overloads = _overloads(variants, signatures)

    def make_module() -> ModuleOp:
        pairs = zip(variants, signatures, strict=True)
        return ModuleOp([variant.host_function(signature) for variant, signature in pairs])

    with outside(-1), collector_paused():
        builds = {device: BUILDERS[device](make_module) for device in devices}
    leaves = [described for described, _ in weights]
    manifest = {
        "state": {"skeleton": skeleton, "leaves": leaves},
        "captures": [described for described, _ in constants.tensors],
        "functions": [{"name": name, "variants": found} for name, found in overloads.items()],
        **{device: build.manifest for device, build in builds.items()},
    }
    with replacing(Path(directory)) as folder:
        for name, tensors in (("weights", weights), ("constants", constants.tensors)):
            if tensors:
                _save({x["name"]: array for x, array in tensors}, folder / f"{name}.safetensors")
        _write_loader(folder, manifest, builds)
        (folder / "index.d.ts").write_text(declarations(overloads, skeleton, leaves))
        if record:
            arrays: dict[str, NDArray[Any]] = {}
            pairs = zip(variants, signatures, strict=True)
            cases = [case for pair in pairs if (case := recording.record(*pair, weights, arrays))]
            recorded = {"devices": [*builds], "state": manifest["state"], "cases": cases}
            (folder / recording.CASES).write_text(json.dumps(recorded))
            _save(arrays, folder / recording.ARRAYS)
    return Path(directory)


def _sources(functions: Mapping[str, Any]) -> Iterator[tuple[str, Function]]:
    if not isinstance(functions, Mapping) or not functions:
        raise TypeError(f"web.export: expected functions by their names, got {functions!r:.80}")
    for name, given in functions.items():
        if not isinstance(name, str) or name in RESERVED:
            raise ValueError(
                f"web.export: a function cannot be called {name!r}\n"
                f"  hint: use any string but {', '.join(sorted(RESERVED))}"
            )
        for source in given if isinstance(given, list | tuple) and given else [given]:
            if not isinstance(source, Function):
                raise TypeError(
                    f"web.export: {name} must be a web.Function or a list of them, "
                    f"not {source!r:.80}\n  hint: write web.Function(function, *example_arguments)"
                )
            yield name, source


def _weights(state: Any) -> tuple[Any, list[tuple[Leaf, NDArray[Any]]]]:
    """The state's skeleton, and its arrays."""
    arrays, structure = tree.flatten(state)
    types = [spec.type for spec in specs_of(arrays, structure, "the state")]
    skeleton, leaves = describe(structure, types, "")
    counts = Counter([*(x["name"] for x in leaves), "__metadata__"])
    for described, array in zip(leaves, arrays, strict=True):
        if isinstance(array, ShapeDtypeStruct):
            raise TypeError(f"web.export: the state's {described['name']} has no elements")
        if counts[described["name"]] > 1:
            raise ValueError(
                f"web.export: the name {described['name']!r} is taken twice in the weights' file\n"
                "  hint: an array's name is its keys in the state, joined by dots"
            )
    return skeleton, list(zip(leaves, map(to_host, arrays), strict=True))


class _Constants:
    """The arrays that functions close over. Equal ones are stored once."""

    def __init__(self) -> None:
        self.tensors: list[tuple[Leaf, NDArray[Any]]] = []
        self._positions: dict[object, int] = {}

    def add(self, captured: Any) -> int:
        array, type = to_host(captured), spec_of(captured).type
        key = type, hashlib.sha256(array.reshape(-1).view("u1").data).digest()
        if key not in self._positions:
            self._positions[key] = len(self.tensors)
            self.tensors.append((leaf(f"constant{len(self.tensors)}", type), array))
        return self._positions[key]


def _overloads(
    variants: Sequence[Variant], signatures: Sequence[Signature]
) -> dict[str, list[Signature]]:
    """The signatures of each name, which the loader must be able to tell apart."""
    overloads: dict[str, list[Signature]] = {}
    seen: set[str] = set()
    for variant, signature in zip(variants, signatures, strict=True):
        arrays = [f"{TYPED_ARRAYS[x['dtype']]}({x['length']})" for x in signature["leaves"]]
        key = repr([variant.name, arrays, [p["skeleton"] for p in signature["parameters"]]])
        if key in seen:
            raise ValueError(
                f"web.export: two variants of {variant.name} both take ({', '.join(arrays)})\n"
                "  hint: a typed array has no shape, so export them under two names"
            )
        seen.add(key)
        overloads.setdefault(variant.name, []).append(signature)
    return overloads


def _save(arrays: dict[str, NDArray[Any]], path: Path) -> None:
    path.touch()
    mode = path.stat().st_mode
    save_file(arrays, path)
    path.chmod(mode)  # The library leaves a file that a web server's user cannot read.


def _write_loader(folder: Path, manifest: dict[str, Any], builds: dict[str, Build]) -> None:
    """Adds the code to a folder that has the weights. Bundlers follow only literal URLs."""
    for build in builds.values():
        for name, data in build.files.items():
            (folder / name).write_bytes(data)
    urls = [
        f'  "{path.name}": {{ url: new URL("./{path.name}", import.meta.url), '
        f"bytes: {path.stat().st_size} }},"
        for path in sorted(folder.iterdir())
    ]
    imports = [f'  {device}: () => import("./{x.scripts[0]}"),' for device, x in builds.items()]
    lines = [
        "// Written by Stepwell. index.d.ts describes this module.",
        f'import {{ open }} from "./{RUNTIME}";',
        f"const manifest = {json.dumps(manifest, separators=(',', ':')).replace('<', _LESS)};",
        *("const files = {", *urls, "};"),
        *("const backends = {", *imports, "};"),
        "export const load = (options) => open(manifest, files, backends, options);\n",
    ]
    (folder / "index.js").write_text("\n".join(lines))
    (folder / "package.json").write_text('{ "type": "module", "main": "index.js" }\n')
    for name in (RUNTIME, *(x for build in builds.values() for x in build.scripts)):
        (folder / name).write_text(script(name))
