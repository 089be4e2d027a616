"""The bodies of the soak's requests. Histories are cut from Python's own library and manual."""

import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

from msgspec.json import encode

from benchmarks.soak.plan import JOB_CALLS, MAX_TOKENS
from everycall._records.redaction import Redactor

_PAGE, _PAGES, _OPENING = 1000, 500, 8


@cache
def _pages():
    """Without those that redaction changes, since they would rightly not be read back as they were sent."""
    code = "".join(
        path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-h]*.py"))
    )
    prose = "".join(topics.values())
    pages = [
        text[at : at + _PAGE] for text in (code, prose) for at in range(0, len(text), len(text) // _PAGES)
    ]
    redactor = Redactor()
    return [page for page in pages if redactor.json(encode(page)) == encode(page)]


def _history(plan, call):
    """A job opens with new pages and one that others have too, and each later call adds two more."""
    job, turn, pages = *divmod(call, JOB_CALLS), _pages()
    history = [{"role": "system", "content": pages[job % 7]}]
    for at in range(_OPENING + 2 * turn):
        page = pages[plan.draw(len(pages), job, at, "page")]
        history.append({"role": ("user", "assistant")[at % 2], "content": f"Page {job}.{at} ¶\n\n{page}"})
    return history


def request(plan, call, model, attempt=None):
    """The last message has the call's number, and the attempt's if that is given."""
    kind = plan.kind(call)
    last = {"role": "user", "content": f"{call}" if attempt is None else f"{call} {attempt}"}
    messages = [*(_history(plan, call) if kind.has_history else ()), last]
    return {"model": model, "messages": messages, "stream": kind.streams, "max_tokens": MAX_TOKENS}
