"""The attempts whose messages, reply, tool calls or error hold a text.

There is no index, which every writer would pay for. Each message is stored once, so one pass over the parts
finds those that may hold the text, and a second, over the attempts, finds who sent them. Only those are
decoded. A message counts once in each session of a run: at the first attempt that has it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message, Text
from everycall._store import bundles, keys, rows, schema
from everycall._store.database import Connection, chunks, listed
from everycall._store.filters import Filter
from everycall._store.hashes import split
from everycall._store.matching import Match, Needle
from everycall._store.selecting import select
from everycall._store.unpacking import Unpacker
from everycall._wire import conversation

_REPLY_COLUMNS = ("text", "reasoning", "refusal", "tool_calls", "server_tool_calls", "other_choices", "error")
_REPLIES = rows.OUTLINES._replace(columns=tuple({*rows.OUTLINES.columns, *_REPLY_COLUMNS}))
_PAGE_ROWS = 10_000
_DECODED_TOGETHER = 100
_TRIED_IN_SQL = 12

Suspects = dict[bytes, tuple[bytes, ...]]
"""The parts that may hold the text, by hash. A list of parts comes with those of its members that may."""


class Hit(NamedTuple):
    run_id: str
    attempt_id: str
    excerpt: str
    """The text, with a little of what surrounds it."""
    found_in: str
    """The role of a message, or `reply`, or `error`."""
    started_at: float
    model: str | None
    session_id: str | None


class _Candidate(NamedTuple):
    """An attempt that may hold the text, with the hashes of the parts that may, if they are new."""

    seq: int
    system_prompt: list[bytes]
    messages: list[bytes]


def hits(connection: Connection, text: str, chosen: Filter, limit: int | None) -> list[Hit]:
    """Oldest first, and one for an attempt however often it holds the text."""
    needle = Needle(text)
    bundled = _bundled_suspects(connection, needle)
    candidates = _candidates(connection, needle, _suspects(connection, needle, bundled), chosen)
    return list(islice(_confirmed(connection, needle, candidates, Unpacker(bundled)), limit))


def _may_hold(connection: Connection, columns: Sequence[str], needle: Needle) -> str:
    """A condition that is true, at least, wherever one of the columns holds the text."""

    def test(text: str) -> str:
        if connection.dialect == "sqlite":
            quick, regex = f"{text} LIKE {keys.literal(connection, f'%{needle.core}%')}", "REGEXP"
        else:
            quick, regex = (
                f'strpos(lower({text} COLLATE "C"), {keys.literal(connection, needle.core)}) > 0',
                "~",
            )
        thorough = (
            f"{text} {regex} {keys.literal(connection, needle.regex)}" if needle.needs_regex else "TRUE"
        )
        return f"WHEN {text} <> '[]' AND {quick} AND {thorough} THEN TRUE"

    # Outside WHERE and CASE, SQLite would try every test even after one has failed.
    return f"CASE {' '.join(map(test, columns))} ELSE FALSE END"


def _bundled_suspects(connection: Connection, needle: Needle) -> dict[bytes, int]:
    """The bundled texts that may hold the text, with their bundles."""
    return {
        digest: number
        for number, bundle in bundles.load_all(connection)
        for digest, text in bundle.items()
        if needle.may_be_in(text)
    }


def _suspects(connection: Connection, needle: Needle, bundled: Iterable[bytes]) -> Suspects:
    # As one value, since a common word is in a million of them.
    joined = (
        "group_concat(hex(hash), '')"
        if connection.dialect == "sqlite"
        else "encode(string_agg(hash, ''), 'hex')"
    )
    ((found,),) = connection.rows(
        f"SELECT {joined} FROM stored_parts WHERE {_may_hold(connection, ['body'], needle)}"
    )
    suspects: Suspects = dict.fromkeys((*split(bytes.fromhex(found or "")), *bundled), ())
    lists = (
        connection.rows("SELECT hash, members FROM stored_parts WHERE members IS NOT NULL")
        if suspects
        else []
    )
    unpacked = [(digest, split(members)) for digest, members in lists]
    level = set(suspects)
    while level:
        above = {digest: members for digest, members in unpacked if not level.isdisjoint(members)}
        for digest, members in above.items():
            suspects[digest] = (*suspects.get(digest, ()), *filter(level.__contains__, members))
        level = set(above)
    return suspects


def _may_send(connection: Connection, suspects: Collection[bytes]) -> str:
    """A condition that spares Python most attempts, where there are few enough suspects to try each."""
    if len(suspects) > _TRIED_IN_SQL:
        return "TRUE"
    if connection.dialect == "sqlite":
        test = "system_prompt_part = x'{0}' OR instr(message_parts, x'{0}') > 0"
    else:
        test = (
            "system_prompt_part = decode('{0}', 'hex') OR position(decode('{0}', 'hex') IN message_parts) > 0"
        )
    return " OR ".join(test.format(digest.hex()) for digest in suspects) or "FALSE"


def _candidates(
    connection: Connection, needle: Needle, suspects: Suspects, chosen: Filter
) -> Iterator[list[_Candidate]]:
    """Pages of them, in start order."""
    in_reply = _may_hold(connection, schema.present(connection, _REPLIES.name, _REPLY_COLUMNS), needle)
    where = f"{keys.counted_once(chosen)} AND {keys.attempts(connection, chosen)}"
    may_send = _may_send(connection, suspects)
    selection = f"seq, started_at, run, session_id, system_prompt_part, message_parts, {in_reply}"
    sql = f"SELECT {selection} FROM stored_attempts t WHERE {where} AND ({may_send} OR {in_reply})"
    sent: dict[tuple[int, str | None], set[bytes]] = defaultdict(set)
    after = "TRUE"
    while page := connection.rows(f"{sql} AND {after} ORDER BY started_at, seq LIMIT {_PAGE_ROWS}"):
        found = []
        for seq, _, run, session, prompt, history, may_be_in_reply in page:
            members = split(history) if history else []
            if may_be_in_reply or prompt in suspects or not suspects.keys().isdisjoint(members):
                known = sent[run, session]
                new = _Candidate(seq, _new([prompt], suspects, known), _new(members, suspects, known))
                if may_be_in_reply or new.system_prompt or new.messages:
                    found.append(new)
        yield found
        if len(page) < _PAGE_ROWS:
            return
        seq, at = page[-1][:2]
        after = f"started_at >= {at!r} AND (started_at > {at!r} OR seq > {seq:d})"


def _new(hashes: Sequence[bytes], suspects: Suspects, known: set[bytes]) -> list[bytes]:
    """The suspected texts among and beneath these parts that are not `known`, which they then become."""
    found = []
    for digest in hashes:
        if digest in suspects and digest not in known:
            known.add(digest)
            found += _new(suspects[digest], suspects, known) if suspects[digest] else [digest]
    return found


def _confirmed(
    connection: Connection, needle: Needle, pages: Iterator[list[_Candidate]], unpacker: Unpacker
) -> Iterator[Hit]:
    seen: set[tuple[str, str | None, int]] = set()
    for some in (some for page in pages for some in chunks(page, _DECODED_TOGETHER)):
        found = select(connection, _REPLIES, f"seq IN ({listed(each.seq for each in some)})")
        attempts = {fields["seq"]: rows.attempt_from(fields) for fields in found}
        unpacker.load(connection, (digest for each in some for digest in each.system_prompt + each.messages))
        for candidate in some:
            attempt = attempts[candidate.seq]
            prompts = (
                unpacker.text(each).decode("utf-8", "surrogatepass") for each in candidate.system_prompt
            )
            messages = [conversation.read_message(attempt.api, unpacker.text(d)) for d in candidate.messages]
            messages += [Message("system", (Text(prompt),)) for prompt in prompts]
            session = attempt.run_id, attempt.session_id
            asked = [
                each for m in messages for each in needle.find(m) if (*session, each.identity) not in seen
            ]
            matches = asked + _in_answer(needle, attempt)
            seen.update((*session, each.identity) for each in matches)
            for role, excerpt, _ in matches[:1]:
                model = attempt.model or attempt.response_model
                yield Hit(
                    attempt.run_id, attempt.id, excerpt, role, attempt.started_at, model, attempt.session_id
                )


def _in_answer(needle: Needle, attempt: Attempt) -> list[Match]:
    replies = [match for reply in conversation.read_replies(attempt) for match in needle.find(reply)]
    errors = needle.find(Message("error", (Text(attempt.error or ""),)))
    return [*(match._replace(role="reply") for match in replies), *errors]
