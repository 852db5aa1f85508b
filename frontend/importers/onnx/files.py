"""Opening a model's file, and the files beside it that hold its large tensors."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx.checker import ValidationError
from onnx.external_data_helper import load_external_data_for_model
from onnx.inliner import inline_local_functions

from stepwell.frontend.importers.errors import CorruptModelError

_NAMES = {"name", "input", "output", "op_type", "domain", "dim_param", "ref_attr_name"}
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint",
    b"\x1f\x8b": "compressed with gzip",
    b"<": "a web page",
}


def parse(data: bytes) -> onnx.ModelProto:
    for start, description in _LOOKALIKES.items():
        if data.startswith(start):
            raise CorruptModelError(f"it is {description}")
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError:
        raise CorruptModelError("it is cut short, corrupt or in another format") from None


def _require_text(message: Message) -> None:
    """Protobuf does not check that a name is UTF-8, and hands over bytes if it is not."""
    for field in message.DESCRIPTOR.fields:
        is_nested = field.message_type is not None
        if not (is_nested or field.name in _NAMES):
            continue
        value = getattr(message, field.name)
        for item in value if field.is_repeated else [value] * message.HasField(field.name):
            if is_nested:
                _require_text(item)
            elif isinstance(item, bytes):
                raise CorruptModelError(f"the name {item!r:.40} is not text")


def self_contained(model: onnx.ModelProto, folder: Path | None) -> onnx.ModelProto:
    """The model with its functions inlined, and with the tensors that files in `folder` hold."""
    if not model.graph.output or not model.opset_import:
        raise CorruptModelError("it has no outputs or no opset, so it may be cut short")
    _require_text(model)
    try:
        model = inline_local_functions(model) if model.functions else model
        if folder is not None:
            load_external_data_for_model(model, str(folder))  # Refuses paths that leave the folder.
    except (ValidationError, ValueError, RuntimeError) as error:
        raise CorruptModelError(str(error)) from None
    return model
