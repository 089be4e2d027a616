"""How a reply is divided into blocks, kept so that it can be written again.

A record already has the reply's text, reasoning and tool calls. Its `blocks` point into those, and add only
what they lack. A reply with nothing to add has none.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from everycall._records.attempts import Attempt, BlockKind, Choice, ReplyBlock, ToolCall
from everycall._records.jsontext import dumps, loads
from everycall._wire import eventstream, repair, sse
from everycall._wire.answers import Answer, Block
from everycall._wire.apis.aws_events import events_in
from everycall._wire.apis.reading import Object
from everycall._wire.parsed import Reply

_TEXT_KINDS: tuple[BlockKind, ...] = ("reasoning", "text", "refusal")
_MAX_VALUES = 200_000
_FRAME_HEAD = 128
_STEM_BYTES = 9


class BlockReader:
    """Finds the blocks of one API's replies. A tool call's block needs only its name."""

    def __init__(
        self,
        read: Callable[[Iterable[Object]], Iterable[Block]],
        *signs: bytes,
        reads_all_events: bool = True,
        is_resent: bool = True,
    ) -> None:
        """`read` is given the one document or the events of a reply, if the reply holds any of the `signs`.

        Without `reads_all_events`, a stream is read only in its lines that hold a sign, which is much faster.
        `is_resent` says that a client of this API must send the reasoning back with its history.
        """
        self.is_resent = is_resent
        self._read, self._reads_all_events = read, reads_all_events
        self._signs_by_stem: dict[bytes, list[bytes]] = {}
        for sign in signs:
            self._signs_by_stem.setdefault(sign.strip(b'"')[:_STEM_BYTES], []).append(sign)

    def layout(self, body: bytes, reply: Reply) -> tuple[ReplyBlock, ...]:
        if body.startswith(b"\0") and b"chunk" in body[:_FRAME_HEAD]:
            # Bedrock's InvokeModel wraps each event in base64, which hides the signs.
            body = b"".join(b"data: %b\n\n" % event.data for event in events_in(eventstream.decode(body)))
        if not (signs := self._signs_in(body)):
            return ()
        if not self._reads_all_events and body.startswith(sse.STARTS):
            body = b"\n\n".join(_lines_with(body, signs)) + b"\n\n"
        try:
            layout = tuple(_pointing_into(reply, self._read(_objects(body))))
        except (ValueError, RecursionError):
            return ()
        return () if layout == _plain_layout(reply) else layout

    def _signs_in(self, body: bytes) -> list[bytes]:
        """A body is searched once for all the signs that begin alike, and faster without their quotes."""
        found = []
        for stem, signs in self._signs_by_stem.items():
            if (at := body.find(stem)) >= 0:
                found += [sign for sign in signs if body.find(sign, max(at - 1, 0)) >= 0]
        return found


def _lines_with(body: bytes, signs: list[bytes]) -> Iterator[bytes]:
    end = 0
    for at in sorted(found.start() for sign in signs for found in re.finditer(re.escape(sign), body)):
        if at >= end:
            end = found if (found := body.find(b"\n", at)) >= 0 else len(body)
            yield body[body.rfind(b"\n", 0, at) + 1 : end]


def _objects(body: bytes) -> Iterator[Object]:
    body = body.removeprefix(repair.BOM).lstrip()
    texts: Iterable[bytes] = [body]
    if not body.startswith((b"{", b"[")):
        events = events_in(eventstream.decode(body)) if body.startswith(b"\0") else sse.split(body)
        texts = (event.data for event in events if event.data.lstrip().startswith(b"{"))
    for text in texts:
        if len(text) > _MAX_VALUES and text.count(b"{") + text.count(b"[") > _MAX_VALUES:
            raise ValueError("The reply has too many values to decode.")
        value = loads(text)
        yield from (each for each in (value if type(value) is list else [value]) if type(each) is dict)


def verbatim(block: Object) -> Block:
    return Block("verbatim", _json(block))


def other_fields(block: Object, *known: str, usual: Iterable[str] = ()) -> str | None:
    """A block's `extra`: its fields that say something and are not `known`, and the `usual` that it lacks."""
    others = {
        name: value for name, value in block.items() if name not in known and value not in (None, "", [])
    }
    others |= {name: None for name in usual if not block.get(name)}
    return _json(others) if others else None


def _json(value: object) -> str:
    return dumps(value).decode("utf-8", "replace")


def _pointing_into(reply: Reply, blocks: Iterable[Block]) -> Iterator[ReplyBlock]:
    reached: dict[BlockKind, int] = {}
    for block in blocks:
        kind, start, end = block.kind, 0, 0
        if kind == "tool_call":
            calls = range(reached.get(kind, 0), len(reply.tool_calls))
            start = next((at for at in calls if reply.tool_calls[at].name == block.name), -1)
            end = start + 1
        elif kind in _TEXT_KINDS:
            start = (getattr(reply, kind) or "").find(block.text, reached.get(kind, 0))
            end = start + len(block.text)
        if start < 0:
            raise ValueError("The blocks do not agree with what the parser read.")
        reached[kind] = end
        name = None if kind == "tool_call" else block.name
        extra = block.text if kind == "verbatim" else block.extra
        yield ReplyBlock(kind, start, end, name, block.item_id, block.signature, extra)


def _plain_layout(reply: Reply | Attempt | Choice) -> tuple[ReplyBlock, ...]:
    texts = [ReplyBlock(kind, 0, len(text)) for kind in _TEXT_KINDS if (text := getattr(reply, kind))]
    return (*texts, *(ReplyBlock("tool_call", at, at + 1) for at in range(len(reply.tool_calls))))


def answer_of(reply: Reply | Attempt) -> Answer:
    """The answer that gives this reply again when it is written."""
    is_redacted = isinstance(reply, Attempt) and bool(reply.reply_redacted)
    return Answer(
        blocks=_filled(reply, reply.blocks, is_redacted),
        finish_reason=reply.finish_reason,
        provider_finish_reason=reply.provider_finish_reason,
        usage=reply.usage,
        model=reply.response_model,
        response_id=reply.response_id or "",
        other_choices=tuple(
            Answer(blocks=_filled(choice, (), is_redacted), finish_reason=choice.finish_reason)
            for choice in reply.other_choices
        ),
    )


def _filled(
    reply: Reply | Attempt | Choice, layout: tuple[ReplyBlock, ...], is_redacted: bool
) -> tuple[Block, ...]:
    layout = layout or _plain_layout(reply)
    last = {each.kind: at for at, each in enumerate(layout)}
    blocks = []
    for at, each in enumerate(layout):
        block = Block(each.kind, "", each.name, None, each.item_id, each.signature, each.extra)
        if each.kind == "verbatim":
            block = Block("verbatim", each.extra or "{}")
        elif each.kind == "tool_call":
            call: ToolCall = reply.tool_calls[each.start]
            block = structs.replace(block, text=call.arguments or "", name=call.name, call_id=call.id)
        elif each.kind in _TEXT_KINDS:
            # Redaction may have made the text longer, so the last block takes all that is left.
            end = None if is_redacted and at == last[each.kind] else each.end
            block = structs.replace(block, text=(getattr(reply, each.kind) or "")[each.start : end])
        blocks.append(block)
    return tuple(blocks)
