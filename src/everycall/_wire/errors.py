"""Providers' ways of saying that a request failed, reduced to a type and a message."""

from everycall._wire.shapes import Part, Shape

_MAX_MESSAGE = 16_384
_MAX_TYPE = 100
_GENERIC = "invalid_request_error"


class Problem(Part):
    """An error object, or a whole error body: providers put the same fields at either level."""

    code: str | int | None = None
    type: str | None = None
    status: str | int | None = None
    message: str | None = None
    Message: str | None = None
    detail: str | None = None


class _Body(Problem):
    error: Problem | str | None = None


_BODY: Shape[_Body | list[_Body]] = Shape(_Body | list[_Body])  # type: ignore[arg-type]
NO_PROBLEM = Problem()


def describe(problem: Problem | str) -> tuple[str | None, str | None]:
    """The most specific code or type, and the message."""
    if isinstance(problem, str):
        return None, _clip(problem)
    names = [
        name
        for name in (problem.code, problem.type, problem.status)
        if isinstance(name, str) and 0 < len(name) <= _MAX_TYPE and not name.isdigit() and name != "error"
    ]
    specific = next((name for name in names if name != _GENERIC), names[0] if names else None)
    return specific, _clip(problem.message or problem.Message or problem.detail or "")


def read_error(body: bytes) -> tuple[str | None, str | None]:
    """The type and message in a body known to be an error. One of no known shape is its own message."""
    body = body[: 16 * _MAX_MESSAGE]
    problem = _BODY.read(body)
    if isinstance(problem, list):
        problem = problem[0] if problem else None
    problem = problem or _Body()
    inner, outer = describe(problem.error or NO_PROBLEM), describe(problem)
    return inner[0] or outer[0], inner[1] or outer[1] or _clip(body.decode("utf-8", "replace").strip())


def _clip(text: str) -> str | None:
    if len(text) > _MAX_MESSAGE:
        # Cut between words: redaction would not know half a key.
        text = text[:_MAX_MESSAGE].rpartition(" ")[0] + " …"
    return text or None
