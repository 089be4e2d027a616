"""An interceptor that does as it is told, and remembers what it saw."""

from everycall._runtime.interceptors import Refusal, Stage
from tests.support.programs import eventually


class Scripted:
    """Gives its `decisions` in turn, raising those that are exceptions, and then passes."""

    def __init__(self, *decisions, listens=False, stage=Stage.LIMITS):
        self.stage, self._decisions, self._listens = stage, iter(decisions), listens
        self.requests, self.outcomes, self.errors, self.heard = [], [], [], []

    @property
    def models(self):
        return [request.parsed.model for request in self.requests]

    def intercept(self, request):
        self.requests.append(request)
        if self._listens:
            request.listen()
        if isinstance(decision := next(self._decisions, None), Exception):
            raise decision
        return decision

    def ended(self, request, ending, error):
        self.outcomes.append(ending.outcome)
        self.errors.append(error)
        if self._listens:
            self.heard.append((request.reply.status, b"".join(request.reply.chunks)))

    def wait_until_asked(self, times):
        eventually(lambda: len(self.requests) >= times)


def refusing(kind=Refusal):
    """Refuses more requests than any SDK would retry."""
    return Scripted(*(kind("No more.") for _ in range(20)))
