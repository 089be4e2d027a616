import pytest


class Listener:
    """An observer that keeps what it is told."""

    def __init__(self):
        self.started, self.ended = [], []

    def pre_attempt(self, attempt):
        self.started.append(attempt)

    def post_attempt(self, attempt):
        self.ended.append(attempt)

    @property
    def tokens(self):
        usages = [attempt.usage for attempt in self.ended if attempt.usage]
        return sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)


@pytest.fixture
def listener():
    return Listener()
