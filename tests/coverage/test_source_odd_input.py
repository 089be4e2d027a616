"""No file of a project crashes or hangs the inventory, or costs the other files their items."""

import os

import pytest

GOOD = 'duty = "Keep the log of the lighthouse."\nAgent(instruction=duty)\n'
LOADS = "Agent(instruction=yaml.safe_load(open('{name}'))[key][key])"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(40))


def chain(link, length):
    return "".join(link.format(this=n, next=n + 1) for n in range(length))


SOURCES = {
    "recursion": "def a(x): return b(x) + a(x)\ndef b(x): return a(b(x))\n"
    "Agent(instruction=a(a), tools=b(b))",
    "calls that double": chain("def f{this}(x): return f{next}(x) + f{next}([x]) + f{next}(x)\n", 60)
    + "Agent(instruction=f0(1), tools=f0(2))",
    "long chain": chain("x{next} = x{this}\n", 3000) + "Agent(instruction=x3000, tools=x3000)",
    "long sum": "Agent(instruction=" + " + ".join(["x"] * 900) + ")",
    "long attribute": "Agent(instruction=x" + ".a()" * 400 + ".run(y))",
    "deep lists": "Agent(tools={0}, instruction={0})".format("[" * 90 + "x" + "]" * 90),
    "own base": "class A(A):\n    a = A.a\n    def go(self): SystemMessage(self.a.a.a)\n"
    "class BTool(BTool): name = name",
    "own list": "x = [x]\nx.append(x)\nx += x\nAgent(instruction=x, tools=x, handoffs=x, managed_agents=x)",
    "path that doubles": "p0 = a or 'x' or 'y'\n"
    + chain("p{next} = f'{{p{this}}}{{p{this}}}{{p{this}}}'\n", 30)
    + "Agent(instruction=open(p30).read())",
    "odd paths": "for p in ['', '/', '..', '\\0', 'a' * 5000, '*/*', '\\ud800']:"
    " Agent(instruction=open(p).read())",
    "odd calls": "SystemMessage(*a, **b)\nx.as_tool()\nAgentTool()\nCrew()\nhandoff()\nx.handoffs.append()\n"
    "Tool(*a)\ntool()()\n{**a, 'role': 1, 'content': 2}\n{'role': value, 'content': x}\n(*a, 'user')\n"
    "x.run(**y)",
    "one-line bodies": "class A:\n\tdef f(self): x = 1; return x\n\x0cdef g(): a = 1; \\\n return a\n"
    "Agent(instruction=A().f() + g())",
}
DOCUMENTS = {
    "laughs.yaml": LAUGHS + "system_prompt: *a40",
    "itself.yaml": "prompt: &a\n  prompt: *a\n  <<: *a",
    "merges.yaml": "a0: &a0 {prompt: x}\n"
    + chain("a{next}: &a{next} {{<<: *a{this}, <<: *a{this}}}\n", 2000),
    "deep.yaml": "prompt: " + "[" * 100_000,
    "deep.json": '{"prompt": ' + "[" * 100_000,
    "deep.toml": "prompt = " + "[" * 100_000,
    "huge.yaml": "prompt: x\n" * 200_000,
    "tags.yaml": "prompt: !!python/object/apply:os.mkdir [ran]\n? [a, b]\n: c\n---\n- 1",
    "broken.yaml": "prompt: [a\n\tb: }",
    "empty.yaml": "",
    "numbers.json": '{"prompt": ' + "9" * 10_000 + "}",
    "binary.txt": b"prompt\xff\xfe\0",
}


def names(report):
    return [item.name for item in report.items if item.spot.file == "good.py"]


@pytest.mark.parametrize("case", SOURCES)
def test_odd_source_is_read_to_an_end(project, case):
    """Whatever is made of it, the next file is read as usual."""
    assert names(project.write({"app.py": SOURCES[case].encode()}, good=GOOD).measure()) == ["duty"]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_an_odd_file_that_the_code_loads_is_read_to_an_end(project, name):
    """One that cannot be used is reported. No YAML tag is obeyed."""
    report = project.write({name: DOCUMENTS[name]}, app=LOADS.format(name=name), good=GOOD).measure()
    assert [item.name for item in report.items] == ["duty"]
    is_skipped = name.startswith(("deep", "huge", "broken", "numbers", "binary"))
    assert any(warning.startswith(f"Skipped {name}") for warning in report.warnings) == is_skipped
    assert not (project.root / "ran").exists()


def test_a_broken_file_that_nothing_loads_is_passed_over_in_silence(project):
    """A chart's templates are no YAML, and no concern of the report."""
    report = project.write({"chart/a.yaml": "template: {{ a }}: {{"}, good=GOOD).measure()
    assert not [warning for warning in report.warnings if "a.yaml" in warning]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_never_opened(project):
    """Reading one would wait for ever."""
    for name in ("a.yaml", "b.j2", "c.py"):
        os.mkfifo(project.root / name)
    assert names(project.write(good=GOOD).measure()) == ["duty"]


@pytest.mark.parametrize(
    "unit",
    ["{{", "{% ", "{#", "{% raw %}", "{% if ", "{{!--", "{a:", "%(", " ", "\n", "# \n", "SELECT ", "a"],
)
def test_a_long_repetitive_text_takes_no_quadratic_time(project, unit):
    """At this length, a pattern that rescanned the text at each step would outlast the test's time limit."""
    text = "Keep the log. " + unit * (600_000 // len(unit)) + " End."
    report = project.write(
        {"log.j2": text.encode()}, good=f"duty = {text!r}\nAgent(instruction=duty)"
    ).measure()
    assert names(report) == ["duty"]
