"""Prompts are found by where their text goes, whatever they are called."""

import json
from pathlib import Path

import pytest

from everycall._coverage.source.inventory import Inventory
from tests.coverage.records import attempt

KINDS = Path(__file__).parents[3] / "shared" / "coverage-kinds"
TEXT = "Keep the lighthouse log and note each passing ship."
HEAD = """
import asyncio, importlib.resources, json, os, tomllib, yaml
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from agents import Agent, Runner
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
"""


def prompts(project, **given):
    return [item for item in project.measure(**given).items if item.kind == "prompt"]


def write(project, source, files=()):
    """The source's `TEXT` is a string literal, and its last line may use the imports above."""
    return project.write(dict(files), app=HEAD + source.replace("TEXT", repr(TEXT)))


PLACES = {
    "system": "def ask(m): client.messages.create(system=TEXT, messages=m)",
    "system blocks": "def ask(m): client.messages.create(system=[{'type': 'text', 'text': TEXT}])",
    "bedrock": "def ask(m): client.converse(system=[{'text': TEXT}])",
    "gemini config": "config = types.GenerateContentConfig(system_instruction=TEXT)",
    "gemini contents": "def ask(i): client.models.generate_content(contents=[i, TEXT + f' {i}'])",
    "gemini parts": "def ask(): return types.Content(role='user', parts=[types.Part.from_text(text=TEXT)])",
    "adk": "root = LlmAgent(name='keeper', global_instruction=TEXT)",
    "message": "def ask(): return [{'role': 'developer', 'content': TEXT}]",
    "message by call": "def ask(): return dict(role='user', content=TEXT)",
    "message by enum": "def ask(): return ChatMessage(role=MessageRole.SYSTEM, content=TEXT)",
    "message by pair": "def ask(llm): llm.invoke([('system', TEXT)])",
    "message class": "def ask(): return SystemMessage(TEXT)",
    "message helper": "def ask(memory): memory.add_user_message(TEXT)",
    "request body": "def ask(): post(url, json={'model': 'm', 'system': TEXT})",
    "responses input": "def ask(x): client.responses.create(model='m', input=f'{x} ' + TEXT)",
    "agent input": "async def ask(x): await Runner.run(keeper, f'{x} ' + TEXT)",
    "input of a made agent": "keeper = CodeAgent(tools=[])\ndef ask(x): keeper.run(TEXT + f' {x}')",
    "chain": "def ask(x):\n    writer = shape | init_chat_model('m')\n    writer.invoke(TEXT + f' {x}')",
    "called model": "def ask(self, x): self.llm(TEXT + f' {x}')",
    "langgraph": "keeper = create_react_agent(llm, [], prompt=TEXT)",
    "crew agent": "import crewai\ndef make(): return crewai.Agent(goal=TEXT)",
    "crew task": "from crewai import Task\ndef make(): return Task(description=dedent(TEXT))",
    "decorator": "@keeper.instructions\nasync def duties(ctx): return TEXT",
    "mcp prompt": "@server.prompt()\ndef review(code): return TEXT",
    "dspy": "import dspy\nclass Log(dspy.Signature):\n    TEXT",
    "assigned": "keeper.instructions = TEXT",
    "added to a message": 'def ask(m): m[0]["content"] += TEXT',
    "template override": "keeper.prompt_templates['planning']['plan'] += TEXT",
}
WAYS = {
    "variable": "duty = TEXT\nAgent(instruction=duty)",
    "formatted": "duty = TEXT\ndef ask(x):\n    filled = duty.format(x=x).strip()\n    SystemMessage(filled)",
    "fallback": "def make(given): Agent(instruction=given or os.getenv('DUTY', TEXT))",
    "function": "def duty(context, agent): return TEXT\nAgent(instructions=duty)",
    "lambda": "Agent(instructions=lambda context, agent: TEXT)",
    "closure": "def outer(x):\n    def inner(c): return x\n    return inner\nAgent(instructions=outer(TEXT))",
    "plain function": "def duty():\n    x = 1\n    y = TEXT\n    return y\nAgent(instruction=duty())",
    "parameter": "def ask(a, b): SystemMessage(b)\ndef work(x):\n    y = 2\n"
    "    ask('Not this one at all', TEXT)",
    "default": "def ask(duty=TEXT): SystemMessage(duty)",
    "method's parameter": "class A:\n    def send_it(self, a): SystemMessage(a)\n"
    "def go(x): x.send_it(a=TEXT)",
    "attribute": "class A:\n    def __init__(self, a): self.a = a\n"
    "    def go(self): SystemMessage(self.a)\nA(TEXT)",
    "subclass": "class A:\n    def go(self): SystemMessage(self.a)\nclass B(A):\n    a = TEXT",
    "super": "class A:\n    def __init__(self, a): Agent(instruction=a)\n"
    "class B(A):\n    def __init__(self): super().__init__(TEXT)",
    "property": "class A:\n    @property\n    def a(self): return TEXT\n"
    "    def go(self): SystemMessage(self.a)",
    "field": "@dataclass\nclass A:\n    a: str = field(default=TEXT)\ndef go(x: A): SystemMessage(x.a)",
    "given field": "@dataclass\nclass A:\n    n: str\n    a: str\nx = A('Not this one', TEXT)\n"
    "SystemMessage(x.a)",
    "enum": "class A(Enum):\n    X = TEXT\nSystemMessage(A.X.value)",
    "key": "jobs = {'a': TEXT, 'b': 'Not this one at all'}\nSystemMessage(jobs['a'])",
    "any key": "jobs = {'a': {'duty': TEXT, 'b': 'Not this one'}}\n"
    "def go(k): SystemMessage(jobs.get(k)['duty'])",
    "loop": "for name, duty in [('Not this one', TEXT)]: Agent(instruction=duty)",
    "unpacked": "def pair(): return 'Not this one', TEXT\nname, duty = pair()\nAgent(instruction=duty)",
    "overwritten": "def go():\n    x = 'Not this one at all'\n    x = TEXT\n    SystemMessage(x)",
    "appended": "def go(a):\n    x = []\n    x.append(TEXT)\n    x.append(f'Ship: {a}')\n"
    "    SystemMessage('\\n'.join(x))",
    "joined": "lines = [TEXT, 'Write the hour beside every entry that you make.']\n"
    "SystemMessage(' '.join(lines))",
    "next round": "def go(x):\n    while x:\n        SystemMessage(x)\n        x = TEXT",
    "jinja": "duty = TEXT\ndef render(t): return Template(t).render()\nSystemMessage(render(duty))",
    "printed too": "LOG_PROMPT = TEXT\nprint(LOG_PROMPT)",
    "name alone": "keeper_instructions = TEXT",
    "collection": "class KeeperPrompts:\n    def log(self): return TEXT",
}


@pytest.mark.parametrize("case", PLACES | WAYS)
def test_a_text_that_reaches_a_model_is_one_prompt_at_its_own_line(project, case):
    """It is covered when it is sent, and nothing else on the way is an item."""
    write(project, (PLACES | WAYS)[case])
    lines = (project.root / "app.py").read_text().splitlines()
    [item] = prompts(project)
    assert TEXT in item.description
    assert case == "joined" or TEXT in lines[item.spot.line - 1]
    sent = f"Hi. {TEXT} Write the hour beside every entry that you make."
    assert project.covered(attempt(sent), kind="prompt") == {item.name: True}


FILES = {
    "path": ("(Path(__file__).parent / 'texts' / 'log.md').read_text()", "texts/log.md", TEXT),
    "open": ("open(os.path.join(HERE, 'log.txt')).read()", "log.txt", TEXT),
    "resource": ("importlib.resources.files('shop').joinpath('log.md').read_text()", "shop/log.md", TEXT),
    "loader": ("load('log')", "texts/log.md", TEXT),
    "unknown name": ("load(sys.argv[1])", "texts/log.md", TEXT),
    "jinja": ("environment.get_template('log.jinja').render()", "views/log.jinja", TEXT + "{{ more }}"),
    "yaml": ("yaml.safe_load(open('a.yml'))['k']['duty']", "a.yml", f"k:\n  b: Not this one\n  duty: {TEXT}"),
    "yaml merge": ("yaml.safe_load(open('a.yml'))['k']['a']", "a.yml", f"b: &b\n  a: {TEXT}\nk:\n  <<: *b"),
    "json": ("json.load(open('a.json'))['k']", "a.json", json.dumps({"b": "Not this", "k": TEXT}, indent=1)),
    "toml": ("tomllib.load(open('a.toml', 'rb'))['k']['a']", "a.toml", f"[k]\nb = 'Not this'\na = '{TEXT}'"),
}


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
@pytest.mark.parametrize("case", FILES)
def test_a_prompt_is_followed_into_the_file_that_holds_it(project, case, saved):
    """It is placed at its line there, however the file was saved. Other files are no prompts."""
    loading, name, content = FILES[case]
    loader = "def load(name):\n    with open(f'texts/{name}.md') as file:\n        return file.read()\n"
    files = {name: saved(content), "notes/other.md": "These notes are for people who work here."}
    [item] = prompts(write(project, f"{loader}Agent(instruction={loading})", files))
    assert item.spot.file == name
    assert TEXT in content.splitlines()[item.spot.line - 1]
    assert project.covered(attempt(TEXT)) == {item.name: True}


def test_the_nearest_of_several_files_of_one_name_is_taken(project):
    """Each example of a collection has its own files."""
    loading = "Agent(instruction=(Path(__file__).parent / 'log.md').read_text())"
    project.write({"a/app.py": loading, "a/log.md": TEXT, "b/log.md": TEXT})
    assert [item.where for item in prompts(project)] == ["a/log.md:1"]


def test_a_loaded_file_may_lie_outside_the_source_folder(project):
    """`src/` often has its texts beside it."""
    project.write({"src/app.py": "Agent(instruction=open('texts/log.md').read())", "texts/log.md": TEXT})
    assert [item.where for item in prompts(project, agent_source_dir=["src"])] == ["texts/log.md:1"]


def test_keys_and_folders_name_prompts_where_a_setting_picks_the_file(project):
    """A file that the code has nothing to do with, a data set and a README hold none."""
    cases = "".join(f"- prompt: Please tell me about ship number {n} today.\n" for n in range(3))
    project.write(
        {
            "app.py": "config = load(Path('configs') / sys.argv[1])\nfolder = Folder('prompts')",
            "configs/a.yaml": f"keeper:\n  task_template: {TEXT}\n  help: Shown to the people who ask.\n"
            f"  old_prompt: {TEXT}  # pragma: no agent cover\n"
            "  run_template: 'docker run --rm the log image'",
            "configs/b.toml": f"[review_prompt]\nuser = '{TEXT}'\ndescription = 'What this prompt is for.'",
            "configs/cases.yaml": cases,
            "elsewhere/c.yaml": f"page_template: {TEXT}",
            "prompts/greet.txt": TEXT,
            "prompts/README.md": "This folder has the texts.",
            "root_agent.yaml": f"name: keeper\nmodel: m\ninstruction: {TEXT}",
            "config/tasks.yaml": f"log:\n  description: {TEXT}\n  expected_output: A table.\n  agent: keeper",
        }
    )
    assert [(item.name, item.where) for item in prompts(project)] == [
        ("log.description", "config/tasks.yaml:2"),
        ("log.expected_output", "config/tasks.yaml:3"),
        ("keeper.task_template", "configs/a.yaml:2"),
        ("review_prompt.user", "configs/b.toml:2"),
        ("greet.txt", "prompts/greet.txt:1"),
        ("instruction", "root_agent.yaml:3"),
    ]
    assert len(prompts(project, omit=["config*"])) == 2


OTHERS = {
    "flag": "PROMPT_CACHE = 'caching-2040-01-01'\nVM_TEMPLATE = 'base'",
    "script": "START_TEMPLATE = '#!/bin/bash\\nstart the {name} now'",
    "command": "RUN_TEMPLATE = 'docker run --rm {image} and then some'",
    "page": "PAGE_TEMPLATE = '<html><body>Welcome to the log of {name}</body></html>'",
    "query": "FIND_TEMPLATE = 'SELECT name FROM ships WHERE id = {id}'",
    "asked of a person": "NAME_PROMPT = TEXT\ndef go(): input(NAME_PROMPT)",
    "written out": "NOTE_TEMPLATE = TEXT\ndef go(f):\n    note = NOTE_TEMPLATE.format()\n    f.write(note)",
    "tool description": "import agents\nLOG_PROMPT = TEXT\n"
    "@agents.function_tool(description_override=LOG_PROMPT)\n"
    "def log(): ...",
    "tool result": "import agents\nDONE_TEMPLATE = TEXT\n@agents.function_tool\n"
    "def log(): return DONE_TEMPLATE",
    "tool result as message": "import agents\n@agents.function_tool\ndef log(): return TEXT\n"
    "def go(): HumanMessage(log())",
    "tool message": "def go(): return [ToolMessage(TEXT), {'role': 'tool', 'content': TEXT}]",
    "result block": "def go(): HumanMessage([{'type': 'tool_result', 'content': TEXT}])",
    "canned reply": "def go(): return [AIMessage(TEXT), {'role': 'assistant', 'content': TEXT}]",
    "reply of any role": "def say(who, what): log.append({'role': who, 'content': what})\n"
    "def go(x): say('assistant', TEXT)",
    "sample in main": "async def main(): await Runner.run(keeper, TEXT)",
    "sample in a script": "client.chat.completions.create(messages=[{'role': 'user', 'content': TEXT}])",
    "sample passed in": "def ask(q): HumanMessage(q)\nif __name__ == '__main__':\n    ask(TEXT)",
    "listed samples": "ASKS = [TEXT]\ndef go(x):\n    for each in ASKS: HumanMessage(each)",
    "question": "def go(x): HumanMessage('Which ships passed the lighthouse today?')",
    "question with a value": "def main(): keeper_agent.run(f'What is the weather in {port} today?')",
    "label": "def go(x): HumanMessage(f'Question: {x}')",
    "data in a prompt": "ARTICLE = TEXT\ndef go(x): HumanMessage(f'Text: {x}'.format(ARTICLE))",
    "not a model": "def go(x): subprocess.run(TEXT + x); session.run(TEXT + x); table.create(input=TEXT + x)",
    "not an agent": "class Result: ...\nResult(system=TEXT)",
    "agent's description": "Agent(name='keeper', description=TEXT, handoff_description=TEXT)",
    "notice": "def find(): return 'Error: the log could not be opened, so there is nothing to show here.'\n"
    "def go(): HumanMessage(find())",
}


@pytest.mark.parametrize("case", OTHERS)
def test_other_text_is_no_prompt(project, case):
    """Even under a prompt's name, or in a message."""
    assert [item.name for item in prompts(write(project, OTHERS[case]))] == []


def test_a_traced_prompt_is_named_after_what_holds_it(project):
    """Its variable, its function, or else the agent or function that is given it."""
    project.write(
        {"shop/__init__.py": "", "shop/texts.py": "first = 'The first of the prompts.'"},
        app="""
        from shop import texts
        def second(): return "The second of the prompts."
        class Desk:
            third = "The third of the prompts."
            def ask(self):
                fourth = "The fourth of the prompts."
                return [SystemMessage(each) for each in ()] + [
                    SystemMessage(texts.first), SystemMessage(second()), SystemMessage(self.third),
                    SystemMessage(fourth), {"role": "user", "content": "The fifth of the prompts."},
                ]
        Agent(name="judge", instruction="The sixth of the prompts.")
        hidden = "Left out by its pragma."  # pragma: no agent cover
        Agent(instruction=hidden)
        """,
    )
    names = ["second", "Desk.third", "ask.fourth", "ask.user", "judge.instruction", "first"]
    assert [item.name for item in prompts(project)] == names


def test_each_branch_and_each_shared_passage_is_covered_apart(project):
    """A passage that is put into other prompts is sent with them."""
    project.write(
        app="""
        house_rules = "Never guess the name of a ship that you cannot read."
        def duty(night):
            if night:
                return f"Light the lamp before dusk. {house_rules}"
            return f"Clean the lens before noon. {house_rules}"
        Agent(instruction=duty)
        """
    )
    sent = attempt("Clean the lens before noon. Never guess the name of a ship that you cannot read.")
    assert [(item.spot.line, item.covered) for item in project.measure(sent).items] == [
        (1, True),
        (4, False),
        (5, True),
    ]


def test_a_prompt_that_is_built_line_by_line_is_one_item(project):
    """Any of its lines covers it, since each may be left out."""
    project.write(
        app="""
        def duty(ship, night):
            lines = [ship]
            if night:
                lines.append("Light the lamp an hour before dusk.")
            else:
                lines.append("Clean the lens with a dry cloth.")
            return SystemMessage("\\n".join(lines))
        """
    )
    assert project.covered(attempt("Ark\nClean the lens with a dry cloth.")) == {"duty.lines": True}
    assert project.covered(attempt("Ark")) == {"duty.lines": False}


def test_spare_texts_are_those_that_nothing_accounts_for(project):
    """Prompts and their parts, docstrings, descriptions, errors and tools' results are not among them."""
    project.write(
        {
            "notes.md": "A file that some library may load.",
            "a.yaml": "k: A value that some library may load.",
        },
        app='''
        """A docstring that tells what this is for."""
        from agents import function_tool
        MAIN_PROMPT = "The one prompt that is declared here. " + "And the second half of that prompt."
        def work(x):
            y = 1
            note = f"A text about {x} that goes nobody knows where."
            run(description="A description of some other thing here.")
            raise ValueError("An error that is shown to a person.")
        @function_tool
        def log(): return "The result that a tool gives back."
        ''',
    )
    spares = Inventory(project.settings()).spare_prompts()
    assert [(each.item.name, each.item.where) for each in spares] == [
        ("work.note", "app.py:6"),
        ("k", "a.yaml:1"),
        ("notes.md", "notes.md:1"),
    ]


@pytest.mark.parametrize("folder", sorted(KINDS.glob("*/")) or [None], ids=lambda each: each and each.name)
def test_the_shared_projects_are_right(project, folder):
    """Each holds one kind of prompt or tool, and says what must and must not be found."""
    if folder is None:
        pytest.skip("../shared/coverage-kinds is absent")
    expected = json.loads((folder / "expected.json").read_text())
    items = project.measure(agent_source_dir=[str(folder)]).items
    found = [item for item in items if item.kind == "prompt"]

    def fits(item, wanted):
        return (
            wanted in item.description if isinstance(wanted, str) else item.spot.file.endswith(wanted["file"])
        )

    assert all(any(fits(item, wanted) for item in found) for wanted in expected["prompts"])
    assert all(any(fits(item, wanted) for wanted in expected["prompts"]) for item in found)
    assert [item.name for item in items if item.kind == "tool"] == expected["tools"]
    assert not {item.name for item in items} & set(expected["not"])
