"""Ends right after its one call, before any thread of everycall's has had work."""

import atexit

from openai import OpenAI
from scripted_provider import provider

scripted = provider()
base_url, api_key, model = scripted.__enter__()
atexit.register(scripted.__exit__, None, None, None)
OpenAI(base_url=base_url, api_key=api_key).chat.completions.create(
    model=model, messages=[{"role": "user", "content": "Hello"}]
)
