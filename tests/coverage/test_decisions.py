import runpy
import sys

import pytest

from tests.coverage.records import attempt, function, output

TYPES = """
import enum
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Optional
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

class Intent(str, enum.Enum):
    MONEY_BACK = "refund"
    BUY = "sales"

class Level(enum.IntEnum):
    LOW = 1
    HIGH = enum.auto()

Tone = Literal["calm", "angry"]

class Step(TypedDict):
    done: bool

@dataclass
class Route:
    level: Level

class Base(BaseModel):
    intent: Intent

class Ticket(Base):
    KINDS: ClassVar[Literal["x"]] = "x"
    tone: Optional[Annotated[Tone, "how it reads"]] = None
    tags: list[Literal["vip", 1]] = Field(default=[], alias="labels")
    steps: dict[str, Step] = {}
    route: "Route | None" = None
    parent: "Ticket | None" = None

class Settings(BaseModel):
    debug: bool
"""
APP = "from shop.types import Ticket\nclient.chat.completions.parse(response_format=Ticket)\n"
ALL = [
    *("Step.done = true", "Step.done = false", "Route.level = 1", "Route.level = 2"),
    *('Ticket.intent = "refund"', 'Ticket.intent = "sales"', 'Ticket.tone = "calm"', 'Ticket.tone = "angry"'),
    *('Ticket.tags = "vip"', "Ticket.tags = 1"),
]


def hits(found):
    return [label for label, covered in found.items() if covered]


def schema_of(project, file, name):
    """The schema that Pydantic really sends for a class."""
    namespace = runpy.run_path(str(project.root / file))
    namespace[name].model_rebuild(_types_namespace=namespace)
    return namespace[name].model_json_schema()


@pytest.fixture
def tickets(project):
    return project.write({"shop/__init__.py": "", "shop/types.py": TYPES}, app=APP)


@pytest.mark.parametrize("with_schema", [True, False])
def test_every_kind_of_field_is_found_and_matched_by_its_value_on_the_wire(tickets, with_schema):
    """Through Optional, Annotated, aliases, containers, nesting and inheritance; the wire adds no twin."""
    params = output(schema_of(tickets, "shop/types.py", "Ticket")) if with_schema else None
    reply = {
        "intent": "refund",
        "labels": [1],
        "steps": {"pay": {"done": False}},
        "parent": {"intent": "MONEY_BACK", "tone": "angry", "route": {"level": 2}},
    }
    found = tickets.covered(attempt(params=params, text=reply))
    assert list(found) == ALL
    assert hits(found) == [ALL[1], ALL[3], ALL[4], ALL[7], ALL[9]]


def test_a_class_that_only_the_wire_shows_in_use_keeps_its_file_and_line(tickets):
    """The schema's title leads back to the source."""
    tickets.write(app="def ask(schema): client.parse(response_format=schema)")
    assert tickets.covered() == {}
    report = tickets.measure(attempt(params=output(schema_of(tickets, "shop/types.py", "Ticket"))))
    assert [item.label for item in report.items] == ALL
    assert {item.spot.file for item in report.items} == {"shop/types.py"}


@pytest.mark.parametrize(
    "reply",
    [
        "neither a refund nor wholesales",
        {"intent": "refunds", "note": "refund", "tone": ["calm"]},
        {"intent": "Sales", "labels": [True, "1"], "steps": {"a": {"done": 1}, "b": {"done": "true"}}},
        '{"intent": "refund"',
    ],
)
def test_only_the_exact_value_in_its_own_field_counts(tickets, reply):
    """No substring, other case, other field, other type or unfinished JSON is a choice."""
    params = output(schema_of(tickets, "shop/types.py", "Ticket"))
    assert hits(tickets.covered(attempt('{"intent": "sales"}', params=params, text=reply))) == []


@pytest.mark.parametrize("text", ['```json\n{"intent": "sales"}\n```', 'Sure: {"intent": "sales"}. Bye'])
def test_json_is_found_in_fences_and_prose(tickets, text):
    """As a parser of prompted output finds it."""
    assert hits(tickets.covered(attempt(text=text))) == ['Ticket.intent = "sales"']


TWINS = """
from typing import Literal
from pydantic import BaseModel
class Review(BaseModel):
    status: Literal["ok", "bad"]
class Audit(BaseModel):
    status: Literal["ok", "bad"]
"""


def test_two_classes_with_one_field_name_stay_apart(project):
    """By the schema that was sent, as text or as a tool; with no schema, a tie covers neither."""
    project.write(
        twins=TWINS, app="from twins import *\nllm.with_structured_output(Review)\nAgent(output_type=Audit)"
    )
    by_text = attempt(params=output(schema_of(project, "twins.py", "Audit")), text={"status": "ok"})
    by_tool = attempt(
        tools=[function("Review", status={"enum": ["ok", "bad"]})], calls=[("Review", {"status": "bad"})]
    )
    found = project.covered(by_text, by_tool, attempt(text={"status": "ok"}))
    assert len(found) == 4
    assert hits(found) == ['Review.status = "bad"', 'Audit.status = "ok"']


def test_a_union_is_settled_by_its_tag(project):
    """A value counts for the member that the model chose."""
    project.write(
        pets="""
        from typing import Literal
        from pydantic import BaseModel
        class Cat(BaseModel):
            kind: Literal["cat"]
            tame: bool
        class Dog(BaseModel):
            kind: Literal["dog"]
            tame: bool
        class Home(BaseModel):
            pet: Cat | Dog
        """,
        app="import pets\nAgent(output_type=NativeOutput(pets.Home))",
    )
    record = attempt(
        params=output(schema_of(project, "pets.py", "Home")), text={"pet": {"kind": "dog", "tame": True}}
    )
    found = project.covered(record)
    assert len(found) == 6
    assert hits(found) == ['Dog.kind = "dog"', "Dog.tame = true"]


def test_tool_arguments_give_decisions(project):
    """The wire completes what the source cannot tell; an injected argument gives none."""
    project.write(
        app="""
        from typing import Annotated, Literal
        from langchain_core.tools import InjectedToolArg, tool
        from library import Carrier
        @tool
        def ship(speed: Literal["fast", "slow"], by: Carrier, x: Annotated[bool, InjectedToolArg]): ...
        UNIT = ["c", "f"]
        T = {"name": "weather", "input_schema": {"type": "object", "properties": {"unit": {"enum": UNIT}}}}
        """
    )
    tools = [function("ship", speed={"enum": ["fast", "slow"]}, by={"enum": ["air"]})]
    report = project.measure(attempt(tools=tools, calls=[("ship", {"speed": "slow", "unit": "c"})]))
    assert [(item.label, item.where, item.covered) for item in report.items if item.kind == "decision"] == [
        ('ship.by = "air"', "app.py:5", False),
        ('ship.speed = "fast"', "app.py:5", False),
        ('ship.speed = "slow"', "app.py:5", True),
        ('weather.unit = "c"', "app.py:7", False),
        ('weather.unit = "f"', "app.py:7", False),
    ]


FLAG = {"type": "object", "properties": {"ok": {"type": "BOOLEAN"}}}


@pytest.mark.parametrize(
    "params",
    [
        {"text": {"format": {"type": "json_schema", "name": "output", "schema": FLAG}}},
        {"output_config": {"format": {"type": "json_schema", "schema": FLAG}}},
        {"generationConfig": {"responseSchema": FLAG}},
        {
            "outputConfig": {
                "textFormat": {"structure": {"jsonSchema": {"schema": str(FLAG).replace("'", '"')}}}
            }
        },
    ],
)
def test_each_api_has_its_output_schema_read(project, params):
    """A schema that the source does not hold gives items all the same."""
    found = project.covered(attempt(params=params, text={"ok": False}))
    assert found == {"output.ok = true": False, "output.ok = false": True}


def test_a_web_frameworks_models_give_no_decisions(project):
    """Only a model's output does."""
    project.write(
        app=TWINS
        + '@app.get("/", response_model=Review)\ndef get(): return Audit.model_validate_json(file.read())\n'
    )
    assert project.covered() == {}


def test_types_made_by_calls_and_statements(project):
    """Functional enums and TypedDicts, root models and alias generators are understood."""
    alias = "type Size = " if sys.version_info >= (3, 12) else "Size = "
    project.write(
        app=f"""
        from enum import Enum, StrEnum, auto
        from typing import Literal, TypedDict
        from pydantic import RootModel
        {alias}Literal["big"]
        Colour = Enum("Colour", {{"RED": "r"}})
        class Mood(StrEnum):
            GLAD = auto()
        class Moods(RootModel[list[Mood]]): ...
        Pick = TypedDict("Pick", {{"the_size": Size, "colour": Literal[Colour.RED] | Colour, "moods": Moods}})
        agent.run(options={{"response_format": Pick}})
        """
    )
    found = project.covered(attempt(text={"theSize": "big", "colour": "r", "moods": ["glad"]}))
    assert found == dict.fromkeys(['Pick.colour = "r"', 'Pick.moods = "glad"', 'Pick.the_size = "big"'], True)


RULES = """
decisions:
  - id: intent
    description: Every path is taken
    target_field: intent
    expected_values: [REFUND, SALES, no, 007, 3, true, "False"]
"""


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("neither a REFUND nor WHOLESALES", []),
        (" REFUND\n", ['"REFUND"']),
        ({"intent": "SALES", "before": {"intent": "REFUND"}, "note": "REFUND"}, ['"SALES"']),
        ({"result": [{"intent": ["no", "007", 3.0]}]}, ['"no"', '"007"', "3"]),
        ({"intent": ["true", 1, 7, "3"]}, []),
        ({"intent": [True, False]}, ["true", '"False"']),
    ],
)
def test_rules_match_whole_values(project, reply, expected):
    """agent-cover.yaml keeps its meaning, without substrings and without YAML's guesses at types."""
    found = project.write({"agent-cover.yaml": RULES}).covered(attempt(text=reply))
    assert len(found) == 7
    assert hits(found) == [f"intent = {value}" for value in expected]


def test_a_reply_that_was_cut_chooses_nothing(project):
    """REFUND may be the start of REFUND_DENIED."""
    project.write({"agent-cover.yaml": RULES})
    cut = attempt(text="REFUND", finish_reason="length"), attempt(text="SALES", outcome="abandoned")
    assert hits(project.covered(*cut)) == []


MOOD = {"enum": ["glad", "sad"]}
WRAPPED = {
    "title": "OutputType",
    "properties": {"response": {"$ref": "#/$defs/Mood"}},
    "$defs": {"Mood": MOOD},
}


@pytest.mark.parametrize(
    "record",
    [
        attempt(params=output(WRAPPED), text={"response": "sad"}),
        attempt(
            tools=[function("final_result", response=MOOD)], calls=[("final_result", {"response": "sad"})]
        ),
        attempt(params={"generationConfig": {"responseSchema": MOOD}}, text="sad"),
    ],
)
def test_an_output_that_is_a_bare_enum(project, record):
    """The wrapper that a framework puts around it makes no item of its own."""
    project.write(
        app="""
        import enum
        class Mood(enum.Enum):
            GLAD, SAD = "glad", "sad"
        judge = Agent(output_type=bool)
        Agent(output_type=Mood)
        """
    )
    found = project.covered(record)
    assert list(found) == ["judge.output = true", "judge.output = false", 'Mood = "glad"', 'Mood = "sad"']
    assert hits(found) == ['Mood = "sad"']


def member(name):
    data = {"properties": {"status": {"enum": ["ok", "bad"]}}}
    return {"title": name, "properties": {"kind": {"const": name}, "data": data}}


@pytest.mark.parametrize("native", [True, False])
def test_pydantic_ais_envelope_around_a_union_is_seen_through(project, native):
    """Its tag is no decision, and names the class of its data."""
    project.write(app=TWINS + "Agent(output_type=[Review, Audit])")
    schema = {"properties": {"result": {"anyOf": [member("Review"), member("Audit")]}}}
    reply = {"result": {"kind": "Audit", "data": {"status": "bad"}}}
    found = project.covered(attempt(params=output(schema) if native else None, text=reply))
    assert len(found) == 4
    assert hits(found) == ['Audit.status = "bad"']


@pytest.mark.parametrize("made", ["Answer(**fields)", "Answer.model_validate_json(content)"])
def test_a_class_made_from_a_reply_in_json_mode_is_an_output(project, made):
    """No schema is sent, yet the model chooses its values. A class made from other data gives none."""
    project.write(
        app=f"""
        import json
        from pydantic import BaseModel

        class Answer(BaseModel):
            sure: bool

        class Options(BaseModel):
            debug: bool

        def ask(client, file):
            content = client.chat.completions.create(model="m").choices[0].message.content
            fields = json.loads(content)
            return {made}, Options(**json.load(file))
        """
    )
    covered = project.covered(attempt("Sure?", text={"sure": True}))
    assert covered == {"Answer.sure = true": True, "Answer.sure = false": False}
