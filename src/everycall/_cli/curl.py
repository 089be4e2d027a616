"""A recorded attempt as a `curl` command for a POSIX shell. Nothing in a record can become shell syntax."""

import json
import re
import shlex
from collections.abc import Iterator

import click

from everycall._cli import terminal
from everycall._records.attempts import Attempt
from everycall._records.conversation import Media, all_parts
from everycall._records.redaction import REDACTED
from everycall._wire import conversation
from everycall._wire.apis.registry import api_named
from everycall._wire.resending import Resend

_HTTP_URL = re.compile(r"https?://[!-~]+")
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")


def write(attempt: Attempt) -> None:
    """The command goes to stdout, and how it differs from what was sent to stderr, as comments."""
    request = _rebuild(attempt)
    if differences := list(_differences(attempt, request)):
        terminal.write([terminal.paint(f"# {line}", "odd") for line in differences], err=True)
    click.echo(_command(attempt, request).encode())


def _rebuild(attempt: Attempt) -> Resend:
    if attempt.source == "manual" or attempt.late_reply == "fetched":
        why = "its request was not seen"
    elif attempt.incomplete and attempt.encoded.messages is None:
        why = "its request was too large or unreadable"
    elif attempt.encoded.messages is None:
        why = "its content was not recorded"
    elif not _HTTP_URL.fullmatch(attempt.base_url or ""):
        why = "it was not sent to an HTTP address"
    elif request := api_named(attempt.api).write_request(attempt):
        return request
    else:
        why = f"the record of such a request ({attempt.api!r}) does not say which field held what"
    raise click.ClickException(f"This attempt cannot be resent: {why}. --json shows what is known of it.")


def _differences(attempt: Attempt, request: Resend) -> Iterator[str]:
    sent = f"{attempt.base_url} {request.body.decode('utf-8', 'replace')}"
    if REDACTED in sent or "[redaction failed]" in sent:
        yield f"This differs from what was sent: some text was redacted, and reads {REDACTED} here."
    parts = (part for message in conversation.read(attempt).messages or () for part in message.parts)
    if any(isinstance(part, Media) and part.sha256 is not None for part in all_parts(parts)):
        yield "This differs from what was sent: inline media was not kept. Put it back in place of its hash."


def _command(attempt: Attempt, request: Resend) -> str:
    url = shlex.quote(f"{attempt.base_url}{request.path}")
    if request.query:
        url += '"?' + "&".join(f"{name}=${variable}" for name, variable in request.query.items()) + '"'
    headers = {"Content-Type": "application/json", **request.headers}
    lines = [f"curl -sS --globoff{' --no-buffer' if attempt.streaming else ''} {url}"]
    lines += [f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()]
    if key := request.key:
        lines.append(f'-H "{key.header}: {key.prefix}${key.variable}"')
    # An argument holds only 128 KiB. The body is one line that starts with a brace, so it cannot end this.
    body = _NOT_PLAIN_ASCII.sub(_harmless, request.body.decode("utf-8", "replace"))
    return " \\\n  ".join([*lines, f"--data-binary @- <<'JSON'\n{body}\nJSON"])


def _harmless(found: re.Match[str]) -> str:
    """The same JSON, on one line and with nothing that a terminal would act on."""
    character = found[0]
    if character in "\r\n\t":  # JSON has these only between its values.
        return " "
    return character if character.isprintable() else json.dumps(character)[1:-1]
