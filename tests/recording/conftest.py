import pytest
from openai import OpenAI


@pytest.fixture
def ask(provider):
    """Makes one chat call through the real SDK, whose client predates any recording."""
    with OpenAI(base_url=provider.url + "/v1", api_key="key") as client:

        def ask(text="Hello", model="gpt-4o-mini", **options):
            messages = [{"role": "user", "content": text}]
            return client.chat.completions.create(model=model, messages=messages, **options)

        yield ask
