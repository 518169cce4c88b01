"""Rejection of ONNX files that would make ONNX Runtime open other files, before the runtime parses them."""

from collections.abc import Iterator
from typing import Any

from sectorcast.utils.errors import InputError

# Some vendor operators take a file path.
_STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}


def validate_onnx_model(content: bytes, description: str) -> None:
    """Raise `InputError` unless `content` is a self-contained ONNX model. `description` names it in the message."""
    # Imported here because a service that runs only the bundled models never needs it.
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise InputError(f"{description} is not an ONNX file", "model") from None
    for message in _walk_messages(model):
        if isinstance(message, onnx.TensorProto) and message.external_data:
            raise InputError(f"{description} keeps weights in another file (tensor {message.name[:80]!r})", "model")
        if isinstance(message, onnx.NodeProto) and message.domain not in _STANDARD_DOMAINS:
            raise InputError(
                f"{description} uses an operator outside the ONNX standard (domain {message.domain[:80]!r})", "model"
            )


def _walk_messages(message: Any) -> Iterator[Any]:
    """Yield a protobuf message and all messages nested in it, which include subgraphs, functions and attributes."""
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for child in value if descriptor.is_repeated else [value]:
                yield from _walk_messages(child)
