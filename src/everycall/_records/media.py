"""Replaces inline images, audio and files with their media type, size and hash."""

import binascii
import hashlib
import re
from typing import Any

from everycall._records.detection.scanning import windows
from everycall._records.words import Words

_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,100}){0,5};base64,")
_IMAGE_FIELD = re.compile(r"(?i)(?:images?|base64(?:encoded)?|b64_json)\Z")
_TYPE_FIELDS = ("media_type", "mimeType", "mime_type", "mediaType")
# How a field that may hold media ends, or a data URL starts, in JSON as it is written.
_FIELD_ENDINGS = (b"data", b"bytes", b"result", b"image", b"images", b"base64", b"encoded", b"b64_json")
SIGNS = (b'"data:', *(end + b'"' for end in _FIELD_ENDINGS))
_SIGNS = Words(SIGNS)
_PAYLOAD = re.compile(
    rb'(?<=:)(?<!\\"data:)|\s{0,80}:\s{0,80}(?:\[\s{0,80})?(?:"[\w+/=\\-]{1,256}+(?:"|(?<=[^"]{256})))'
)
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_PIECE_CHARS = 256 * 1024


def may_be_in(data: bytes) -> bool:
    """False if this JSON holds no inline media, which spares decoding it."""
    return any(
        follows_sign(window, start, end)
        for _, window in windows(data)
        for _, start, end in _SIGNS.find(window.lower())
    )


def follows_sign(data: bytes, start: int, end: int) -> bool:
    """Whether what comes after one of `SIGNS` may be inline media."""
    return _PAYLOAD.match(data, end) is not None


def from_text(text: str, inside: str) -> dict[str, Any] | None:
    """The description of a data URL, or of bare base64 under a key that image models use."""
    if len(text) >= 256 and _IMAGE_FIELD.search(inside[-16:]) and (described := _describe(None, text)):
        return described
    match = _DATA_URL.match(text) if text.startswith("data:") else None
    return _describe(match[1] or None, text, match.end()) if match else None


def replace_inline(node: dict[str, Any], inside: str) -> dict[str, Any]:
    """`node`, found under the key `inside`, with the payload of any provider's media block described."""
    source = node.get("source")
    if isinstance(source, dict) and "bytes" in source:  # Bedrock
        described = _describe(f"{inside}/{node['format']}" if "format" in node else None, source["bytes"])
        return {**node, "source": {**source, "bytes": described}} if described else node
    media_type = next((node[field] for field in _TYPE_FIELDS if isinstance(node.get(field), str)), None)
    if node.get("type") == "image_generation_call":
        field, media_type = "result", f"image/{node.get('output_format', 'png')}"
    elif inside in ("input_audio", "audio"):
        field, media_type = "data", f"audio/{node['format']}" if "format" in node else media_type
    elif "file_data" in node:
        field = "file_data"
    elif node.get("type") == "base64" or (media_type and node.get("type") != "text"):
        field = "data"
    else:
        return node
    described = _describe(media_type, node.get(field))
    return {**node, field: described} if described else node


def _describe(media_type: str | None, encoded: object, start: int = 0) -> dict[str, Any] | None:
    """`None` unless `encoded` is base64 from `start` on. It is read in pieces, to let other threads run."""
    if not isinstance(encoded, str):
        return None
    digest, size, left_over = hashlib.sha256(), 0, b""
    try:
        for at in range(start, len(encoded), _PIECE_CHARS):
            piece = encoded[at : at + _PIECE_CHARS].encode("ascii")
            if is_last := at + _PIECE_CHARS >= len(encoded):
                piece = piece.rstrip()
            piece = left_over + piece.translate(_STANDARD_ALPHABET, b"\r\n").rstrip(b"=")
            whole = len(piece) if is_last else len(piece) // 4 * 4
            data = binascii.a2b_base64(piece[:whole] + b"=" * (-whole % 4), strict_mode=True)
            digest.update(data)
            size, left_over = size + len(data), piece[whole:]
    except ValueError:
        return None
    return {"media_type": media_type, "size": size, "sha256": digest.hexdigest()} if size else None
