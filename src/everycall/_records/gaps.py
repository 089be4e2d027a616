"""What the summary, the commands and the viewer say of calls that were not recorded, with the cure."""

from collections.abc import Iterable, Iterator, Sequence

from everycall._records.formats import counted, printable
from everycall._records.unrecorded import Clue, ClueKind, Unrecorded

_MOST_LINES = 8
_PROXY = "`everycall run --proxy -- COMMAND`"
_PROXY_CURE = f"Use {_PROXY} to see its calls, and let it take its base URL from the environment."
_GRPC_CURE = "Choose the SDK's REST transport, or record the calls with `everycall.attempt()`."

# The likeliest cause comes first.
_CAUSES: dict[ClueKind, str] = {
    "outside_scope": "Calls were made meanwhile by threads or tasks that began outside the block. "
    "Use `record(process=True)` to see them.",
    "isolated_python": "Python was started with {name}, which keeps everycall out. "
    f"Drop that option, or use {_PROXY}.",
    "unjoined_python": f"The program's Python cannot import everycall. Install it there, or use {_PROXY}.",
    "program": f"The run started {{name}}, which is not Python. {_PROXY_CURE}",
    "unknown_host": "{name} made connections that no tap can read. "
    "If they were to a model, record the calls with `everycall.attempt()`.",
    "library": "The program imported {name}, whose requests no tap can read. "
    "If they were to a model, record the calls with `everycall.attempt()`.",
}
_FAILED = "The program stopped early, probably before its first call."
_NO_REQUEST = (
    "No request to a model's API was sent through a covered client; `everycall doctor` lists those. "
    "A cache or a mock may have answered."
)


def warnings(found: Sequence[Unrecorded]) -> Iterator[str]:
    """A sentence for each client and host."""
    for each in found[:_MOST_LINES]:
        yield printable(f"The total is incomplete: {_what_happened(each)}")
    if len(found) > _MOST_LINES:
        yield f"There are {len(found) - _MOST_LINES:,} more such clients and hosts."


def _what_happened(found: Unrecorded) -> str:
    client, address, count = found.client, found.address, found.connections
    if found.kind == "program":
        return (
            f"{client} is not Python, and was started {counted(count, 'time')} to call {address}. "
            f"{_PROXY_CURE}"
        )
    if found.kind == "mcp_server":
        return (
            f"the MCP server {client} made {counted(count, 'call')} to {address}. "
            "It can join only a run whose store needs no password, such as a SQLite file."
        )
    cure = f"Use a client that `everycall doctor` says is covered, {_PROXY} or `everycall.attempt()`."
    return (
        f"{client} made {counted(count, 'connection')} to {address} that no tap saw. "
        f"{_GRPC_CURE if client == 'grpc' else cure}"
    )


def likely_cause(clues: Iterable[Clue], outcome: str) -> str:
    """Why a run has neither calls nor unrecorded connections."""
    names = {clue.kind: printable(clue.name) for clue in clues}
    cause = next((text.format(name=names[kind]) for kind, text in _CAUSES.items() if kind in names), None)
    return cause or (_FAILED if outcome in ("error", "cancelled", "interrupted") else _NO_REQUEST)
