"""One program's run, inside its namespaces. It leaves `result.json`, the output, the requests and a store."""

import json
import os
import subprocess
import sys
from collections import deque
from dataclasses import asdict, dataclass
from pathlib import Path

import everycall
from benchmarks.agents import programs
from benchmarks.agents.program import KEY, load
from tests.support.provider import Answer, Failure, Provider

PATIENCE_S = 240


@dataclass(frozen=True)
class Result:
    status: int
    requests: int
    attempts: int
    tokens_sent: int
    tokens_recorded: int
    retries: int
    sessions: int
    tree: list[str]
    is_warned: bool


def run(name, installed, scratch):
    program = load(name)
    script = deque(program.script)

    def reply(request):
        if request.method != "POST" or request.api is None:
            return Failure(426 if "upgrade" in request.headers else 404)
        return script.popleft() if script else program.reply(request)

    def filled(text):
        return text.replace("{url}", provider.url).replace("{installed}", str(installed))

    with Provider() as provider, open(scratch / "output.txt", "w") as output:
        provider.default = reply
        for path, text in program.home_files.items():
            (Path.home() / path).parent.mkdir(parents=True, exist_ok=True)
            (Path.home() / path).write_text(filled(text))
        variables = {
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "ANTHROPIC_BASE_URL": provider.url,
            "GOOGLE_GEMINI_BASE_URL": provider.url,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY),
            **{variable: filled(value) for variable, value in program.variables.items()},
        }
        command = program.command or ["{installed}/bin/python", "-m", f"{programs.__name__}.{name}"]
        options = ["--store", scratch / "runs.db", *["--proxy"] * program.proxy]
        status = subprocess.call(
            [sys.executable, "-m", "everycall", "run", *options, "--", *map(filled, command)],
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            timeout=PATIENCE_S,
        )
    log = [{"path": each.path, "headers": each.headers, "body": each.json} for each in provider.requests]
    (scratch / "requests.json").write_text(json.dumps(log, indent=1))
    return compare(status, provider.requests, scratch / "runs.db")


def compare(status, requests, store_path):
    calls = [request for request in requests if request.method == "POST" and request.api]
    with everycall.open_store(store_path) as store:
        (recorded,) = store.runs()
        attempts, steps = list(store.attempts()), {step.id: step for step in store.steps()}

    def path(step):
        return f"{path(steps[step.parent_id])}/{step.kind}" if step.parent_id else step.kind

    usages = [attempt.usage for attempt in attempts if attempt.usage]
    return Result(
        status=status,
        requests=len(calls),
        attempts=len(attempts),
        tokens_sent=sum(map(tokens_sent, calls)),
        tokens_recorded=sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages),
        retries=sum(attempt.retry_count > 0 for attempt in attempts),
        sessions=len({attempt.session_id for attempt in attempts} - {None}),
        tree=sorted(set(map(path, steps.values()))),
        is_warned=bool(recorded.to_dict().get("unrecorded")),
    )


def tokens_sent(request):
    reply = request.reply
    if not isinstance(reply, Answer) or reply.usage is None:
        return 0
    is_wanted = reply.always_usage or (request.fields.get("stream_options") or {}).get("include_usage")
    if request.api == "openai.chat" and request.streaming and not is_wanted:
        return 0
    return reply.usage.input + (0 if request.api == "openai.embeddings" else reply.usage.output)


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("A trial needs namespaces of its own. Use: python -m benchmarks.agents NAME")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    name, installed, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    (scratch / "result.json").write_text(json.dumps(asdict(run(name, installed, scratch))))
