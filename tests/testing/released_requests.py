"""The requests of samples/format1.jsonl, which the first release recorded. Every secret here is made up."""

import json

LONG = "Qw3eRt6yUi9oPa2sDf5gHj8kLz1xCv4b"
BEGIN = "-----BEGIN RSA PRIVATE\x20KEY-----"
REMOVED_THEN = [
    f"Such a file opens with {BEGIN} and goes on for many lines.",
    "See http://localhost:8000?to=bo@example.com",
    "secret = read_secret_from_vault_v3()",
    'link = f"{host}?token={token}"',
    "git switch sk-4821-repair-the-basket",
    'fetch(page, {"credentials": "omit"})',
]
REMOVED_NOW = [
    'ADMIN_PASSWORD="t0p!S3cret#9xQ"',
    f"FORGE_TOKEN={LONG}",
    json.dumps({"stdout": f"keys:\nghp_{LONG}abcd"}),
    f"1:{BEGIN}\n2:MIIEow{LONG * 2}",
]


def chat(text, **fields):
    return "/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


REQUESTS = [
    *map(chat, [*REMOVED_THEN, *REMOVED_NOW, "\n\n".join(REMOVED_NOW + REMOVED_THEN)]),
    chat("Which version?", metadata={"cookie": "^0.7.1"}),
    ("/api/chat", {"model": "m", "stream": False, "messages": [{"role": "user", "content": "Hi"}]}),
    ("/api/embeddings", {"model": "m", "prompt": "Hi"}),
    ("/v2/rerank", {"model": "m", "query": "Hi", "documents": ["a", "b"]}),
    ("/model/amazon.titan-text-lite-v1/invoke", {"inputText": "Hi"}),
    ("/v1beta/interactions", {"agent": "researcher", "input": "Hi"}),
]
