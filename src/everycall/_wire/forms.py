"""The text fields of a multipart form, as the audio and image endpoints take them. Files are skipped."""

import re

_BOUNDARY = re.compile(r'boundary="?([^";\s]+)', re.IGNORECASE)
_NAME = re.compile(rb'[; ]name="([^"]*)"')
_MAX_PARTS = 256
_MAX_FIELD = 2**16


def read_form(content_type: str, body: bytes) -> dict[str, str] | None:
    """`None` if this is not a form. A repeated field keeps its last value; one cut short is left out."""
    found = _BOUNDARY.search(content_type)
    if found is None:
        return None
    boundary = b"--" + found[1].encode("utf-8", "replace")
    fields = {}
    start = body.find(boundary)
    for _part in range(_MAX_PARTS):
        end = body.find(b"\r\n" + boundary, start + len(boundary))
        if start < 0 or end < 0:
            break
        if end - start < _MAX_FIELD:
            headers, _, value = body[start:end].partition(b"\r\n\r\n")
            if b"filename" not in headers and (name := _NAME.search(headers)) and b"\0" not in value:
                fields[name[1].decode("utf-8", "replace")] = value.decode("utf-8", "replace")
        start = end + 2
    return fields
