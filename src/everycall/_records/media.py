"""Replaces inline images, audio and files with their media type, size and hash."""

import base64
import hashlib
import re
from typing import Any

_DATA_URL = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,100}){0,5};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_\r\n-]+=*\s*")
_IMAGE_FIELD = re.compile(r"(?i)(?:images?|base64(?:encoded)?|b64_json)\Z")
_TYPE_FIELDS = ("media_type", "mimeType", "mime_type", "mediaType")


def from_text(text: str, inside: str) -> dict[str, Any] | None:
    """The description of a data URL, or of bare base64 under a key that image models use."""
    if len(text) >= 256 and _IMAGE_FIELD.search(inside) and (described := _describe(None, text)):
        return described
    match = _DATA_URL.match(text) if text.startswith("data:") else None
    return _describe(match[1] or None, text[match.end() :]) if match else None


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


def _describe(media_type: str | None, encoded: object) -> dict[str, Any] | None:
    if not isinstance(encoded, str) or not _BASE64.fullmatch(encoded):
        return None
    try:
        data = base64.urlsafe_b64decode(encoded + "==")
    except ValueError:
        return None
    return {"media_type": media_type, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
