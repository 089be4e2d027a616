"""Fake models and mocked SDKs cover what they were sent and what they chose, under a real pytest."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.provider import Answer

FAKED = Path(__file__).with_name("faked")
SHOP = (Path(__file__).with_name("samples") / "shop.py").read_text()
HEAVY = ("adk", "smolagents", "crewai")
PACKAGES = {
    "pydantic_ai": "pydantic_ai",
    "langchain": "langchain",
    "agents": "agents",
    "agent_framework": "agent_framework",
    "llama_index": "llama_index",
    "adk": "google.adk",
    "smolagents": "smolagents",
    "crewai": "crewai",
}


def needs(package):
    if find_spec(package.partition(".")[0]) is None or find_spec(package) is None:
        run = package.rpartition(".")[2]
        pytest.skip(f"needs `.ci/matrix {run}`" if run in HEAVY else f"{package} is not installed")


def covering(report):
    """The tests that covered each item, by its name and any value."""
    return {
        item["name"] if item["value"] is None else f"{item['name']}={item['value']}": [
            test.partition("::test_")[2] for test in item["tests"]
        ]
        for item in report["items"]
    }


@pytest.mark.parametrize("framework", PACKAGES)
def test_a_fake_model_covers_what_a_real_one_would(project, framework, monkeypatch):
    """Under each real framework, plain and streamed: exactly these items, and exactly these covered."""
    needs(PACKAGES[framework])
    for name in ("CREWAI_DISABLE_TELEMETRY", "OTEL_SDK_DISABLED"):
        monkeypatch.setenv(name, "true")
    sample = FAKED / framework
    project.write(app=(sample / "app.py").read_text(), test_app=(sample / "suite.py").read_text())
    project.write(shop=SHOP + "OPTIONS = dict(response_format=Verdict)")

    report = project.pytest_report()

    both = ["plain", "streamed"]
    inline = ("goal", "description", "expected_output")  # The short texts that CrewAI insists on.
    assert {name: tests for name, tests in covering(report).items() if not name.endswith(inline)} == {
        "SUPPORT_PROMPT": both,
        "APOLOGY_PROMPT": [],
        "lookup": both,
        "refund": [],
        "lookup.detail=brief": [],
        "lookup.detail=full": both,
        "Verdict.intent=refund": both,
        "Verdict.intent=sales": [],
        "Verdict.urgent=True": [],
        "Verdict.urgent=False": both,
    }
    assert (report["warnings"], report["unmatched_instructions"]) == ([], [])


def prompts(*names):
    return "".join(f'{name.upper()}_PROMPT = "Judge this ticket as {name} would."\n' for name in names)


def test_langchains_other_fakes(project):
    """Its stock fakes, a text model, a model that raises, an unfinished stream and a made-up parser."""
    needs("langchain_core")
    names = ("generic", "text", "raising", "unfinished", "structured", "unread")
    project.write(
        app=prompts(*names) + SHOP.partition("SUPPORT")[0] + "class Mood(BaseModel):\n    glad: bool\n"
        "def judge(model): return model.with_structured_output(Mood).invoke(STRUCTURED_PROMPT)",
        test_app="""
        import pytest, app
        from langchain_core.language_models import FakeListChatModel, FakeListLLM, GenericFakeChatModel
        from langchain_core.runnables import RunnableLambda

        def test_generic():
            assert GenericFakeChatModel(messages=iter(["Yes"])).invoke(app.GENERIC_PROMPT).content == "Yes"

        def test_text():
            assert FakeListLLM(responses=["Yes"]).invoke(app.TEXT_PROMPT) == "Yes"

        def test_raising():
            with pytest.raises(Exception):
                list(FakeListChatModel(responses=["Yes"], error_on_chunk_number=0).stream(app.RAISING_PROMPT))

        def test_unfinished():
            global stream
            assert next(stream := FakeListChatModel(responses=["Yes"]).stream(app.UNFINISHED_PROMPT)).content

        def test_unread():
            FakeListChatModel(responses=["Yes"]).stream(app.UNREAD_PROMPT)

        def test_structured():
            class Model(FakeListChatModel):
                def with_structured_output(self, schema):
                    return RunnableLambda(lambda _: schema(glad=True))
            assert app.judge(Model(responses=[])).glad
        """,
    )
    expected = {f"{name.upper()}_PROMPT": [name] for name in names} | {"UNREAD_PROMPT": []}
    assert covering(project.pytest_report()) == expected | {
        "Mood.glad=True": ["structured"],
        "Mood.glad=False": [],
    }


def test_a_real_attempt_speaks_for_its_call(served, provider):
    """So a request that reached no provider covers nothing. `TestModel` does, and its own tool is no item."""
    needs("pydantic_ai")
    provider.default = Answer("Yes")
    served.write(
        app=prompts("live", "refused", "barred", "stock"),
        test_app="""
        import openai, pytest, socket, app
        from pydantic_ai import Agent, models
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        def test_live(everycall_run):
            Agent("openai-chat:m", instructions=app.LIVE_PROMPT).run_sync("Hi")
            assert everycall_run.totals.attempts == 1

        def test_refused():
            with socket.socket() as deaf, pytest.raises(Exception, match="Connection"):
                deaf.bind(("127.0.0.1", 0))
                url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
                client = openai.AsyncOpenAI(base_url=url, max_retries=0)
                model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
                Agent(model, instructions=app.REFUSED_PROMPT).run_sync("Hi")

        def test_barred():
            with models.override_allow_model_requests(False), pytest.raises(RuntimeError):
                Agent("openai-chat:m", instructions=app.BARRED_PROMPT).run_sync("Hi")

        def test_stock():
            def made_up(loud: bool): ...
            Agent("test", system_prompt=app.STOCK_PROMPT, tools=[made_up]).run_sync("Hi")
        """,
    )
    expected = {"LIVE_PROMPT": ["live"], "REFUSED_PROMPT": [], "BARRED_PROMPT": [], "STOCK_PROMPT": ["stock"]}
    assert covering(served.pytest_report()) == expected


MOCKED_APP = """
from typing import Literal
from pydantic import BaseModel

class Verdict(BaseModel):
    by: Literal[{}]

def request(prompt):
    return dict(model="m", messages=[{{"role": "system", "content": prompt}}])

def judge(content):
    return Verdict.model_validate_json(content).by

OPTIONS = dict(response_format=Verdict)
"""
MOCKS = """
import asyncio, json, openai, pytest, app
from types import SimpleNamespace as Plain
from unittest import mock

CREATE = "openai.resources.chat.completions.Completions.create"
client = openai.OpenAI(api_key="key")

def verdict(name): return json.dumps({"by": name})
def reply(name): return Plain(choices=[Plain(message=Plain(content=verdict(name), tool_calls=None))])
def judged(reply): return app.judge(reply.choices[0].message.content)

def test_patched():
    with mock.patch(CREATE) as create:
        create.return_value.choices[0].message.content = verdict("patched")
        assert judged(client.chat.completions.create(**app.request(app.PATCHED_PROMPT))) == "patched"
    first = mock.call().choices.__getitem__(0)
    assert create.mock_calls == [first, mock.call(**app.request(app.PATCHED_PROMPT)), first]

def test_typed():
    message = {"role": "assistant", "content": verdict("typed")}
    typed = openai.types.chat.ChatCompletion.construct(choices=[{"index": 0, "message": message}])
    with mock.patch(CREATE, autospec=True, return_value=typed):
        assert client.chat.completions.create(**app.request(app.TYPED_PROMPT)) is typed

def test_anthropic():
    fake = mock.AsyncMock()
    fake.messages.create.return_value = mock.Mock(content=[mock.Mock(text=verdict("anthropic"))])
    system = [{"type": "text", "text": app.ANTHROPIC_PROMPT}]
    asked = fake.messages.create(model="m", system=system, messages=[])
    assert app.judge(asyncio.run(asked).content[0].text) == "anthropic"
    fake.messages.create.assert_awaited_once()

def test_responses():
    fake = mock.MagicMock()
    fake.responses.create.return_value.output_text = verdict("responses")
    fake.responses.create(model="m", instructions=app.RESPONSES_PROMPT, input="Hi")

def test_gemini():
    fake = mock.MagicMock()
    fake.models.generate_content.return_value.text = verdict("gemini")
    fake.models.generate_content(model="m", contents="Hi", config={"system_instruction": app.GEMINI_PROMPT})

def test_streamed():
    chunks = [{"choices": [{"delta": {"content": each}}]} for each in verdict("streamed")]
    with mock.patch(CREATE, return_value=iter(chunks)):
        assert list(client.chat.completions.create(**app.request(app.STREAMED_PROMPT), stream=True)) == chunks

def test_function(monkeypatch):
    monkeypatch.setattr(CREATE, lambda self, **request: reply("function"))
    assert judged(client.chat.completions.create(**app.request(app.FUNCTION_PROMPT))) == "function"

def test_litellm():
    import litellm
    async def answer(**request): return reply("litellm")
    with mock.patch("litellm.acompletion", answer):
        assert judged(asyncio.run(litellm.acompletion(**app.request(app.LITELLM_PROMPT)))) == "litellm"
    with mock.patch("litellm.completion", side_effect=TimeoutError), pytest.raises(TimeoutError):
        litellm.completion(**app.request(app.FAILING_PROMPT))

def test_chain():
    llm = mock.Mock()
    llm.invoke.return_value.content = verdict("chain")
    llm.invoke([("system", app.CHAIN_PROMPT)])

def test_unrelated():
    other = mock.Mock()
    other.info(app.UNRELATED_PROMPT)
    other.history.save(messages=app.request(app.UNRELATED_PROMPT)["messages"])
    other.embeddings.create(model="text-embedding-3-small", input=app.UNRELATED_PROMPT)
"""


def test_a_mocked_sdk_covers_what_it_was_given_and_what_it_answered(project):
    """Mocks and plain functions, whatever their replies are made of. Other mocks cover nothing."""
    needs("litellm")
    names = (
        "patched",
        "typed",
        "anthropic",
        "responses",
        "gemini",
        "streamed",
        "function",
        "litellm",
        "chain",
    )
    app = prompts(*names, "failing", "unrelated") + MOCKED_APP.format(", ".join(map(repr, names)))
    report = project.write(app=app, test_app=MOCKS).pytest_report()
    assert covering(report) == {
        **{f"{name.upper()}_PROMPT": [name] for name in names},
        "FAILING_PROMPT": ["litellm"],
        "UNRELATED_PROMPT": [],
        **{f"Verdict.by={name}": [name] for name in names},
    }
    assert report["warnings"] == []


def test_hand_written_fakes_are_seen(project):
    """A test module's classes, and any client that a test patches in. They behave as they would unseen."""
    names = ("module", "local", "namespace", "bound", "identity")
    project.write(
        app=prompts(*names) + MOCKED_APP.format("'module'") + "client = None",
        test_app="""
        import asyncio, copy, inspect, types, app
        from unittest import mock
        from openai.resources.chat.completions import Completions

        class Model:
            async def ainvoke(self, messages):
                return types.SimpleNamespace(content='{"by": "module"}')

        def test_module():
            assert inspect.iscoroutinefunction(Model().ainvoke)
            reply = asyncio.run(copy.deepcopy(Model()).ainvoke([("user", app.MODULE_PROMPT)]))
            assert app.judge(reply.content) == "module"

        def test_local(monkeypatch):
            class Client:
                class messages:
                    @staticmethod
                    def create(**request): return 7
            monkeypatch.setattr(app, "client", Client())
            assert app.client.messages.create(**app.request(app.LOCAL_PROMPT)) == 7

        def test_namespace():
            chat = types.SimpleNamespace(completions=types.SimpleNamespace(create=lambda **request: 7))
            with mock.patch("app.client", types.SimpleNamespace(chat=chat)):
                assert app.client.chat.completions.create(**app.request(app.NAMESPACE_PROMPT)) == 7

        def test_bound(monkeypatch):
            class Recorder:
                def answer(self, **request): return self
            recorder = Recorder()
            monkeypatch.setattr(Completions, "create", lambda self: None)
            monkeypatch.setattr(Completions, "create", recorder.answer)
            assert object.__new__(Completions).create(**app.request(app.BOUND_PROMPT)) is recorder

        def test_identity():
            chunks = (each for each in "ab")
            create = mock.AsyncMock(return_value=chunks)
            assert asyncio.run(create(**app.request(app.IDENTITY_PROMPT))) is chunks
            create(**app.request(app.MODULE_PROMPT)).close()
        """,
    )
    expected = {f"{name.upper()}_PROMPT": [name] for name in names} | {"Verdict.by=module": ["module"]}
    assert covering(project.pytest_report("-W", "error")) == expected


def test_a_fake_that_cannot_be_seen_or_read_is_explained(project):
    """The tests pass all the same, and nothing is logged in them."""
    needs("pydantic_ai")
    project.write(
        app=prompts("odd"),
        test_app="""
        import asyncio, pydantic_ai.models.test as models
        class Odd(models.TestModel):
            async def request(self, *anything): return models.ModelResponse([])
        def test_odd(caplog):
            assert asyncio.run(Odd().request(None, None, None)).parts == [] and not caplog.records
        """,
    )
    unread, unseen = project.pytest_report()["warnings"]
    assert unread.startswith("Some calls of Odd could not be read")
    assert unseen.startswith("No model call was seen") and "mock of your own function" in unseen
