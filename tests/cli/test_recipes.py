"""The commands of docs/guides/explain.md, on the store that its program records."""

import json
import re
import runpy
import shlex
from pathlib import Path
from string import Template

PAGE = (Path(__file__).parents[2] / "docs/guides/explain.md").read_text()
ANSWERS = {
    "costs --where": "total",
    "costs --since": "acme,gpt-4o-mini,2,",
    "costs $RUN": "recipe.py:",
    "search": "Can I have a refund?",
    "show": "Can I have a refund?",
    "runs": "good",
    "export": '"customer":"acme"',
    "prune --where": "Deleted 2 runs, 2 attempts, 2 steps",
}


def test_each_recipe_runs_and_answers(cli, provider, write, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    program = write("recipe.py", re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    runpy.run_path(str(program))
    good, new = json.loads(cli("search", "refund", "--json"))
    ids = {"GOOD": good["run_id"], "RUN": new["run_id"], "ATTEMPT": new["attempt_id"]}

    lines = re.findall(r"^\$ everycall (.*)", PAGE, re.MULTILINE)
    outputs = {line: cli(*shlex.split(Template(line).substitute(ids))) for line in lines}
    for start, answer in ANSWERS.items():
        said = [output for line, output in outputs.items() if line.startswith(start)]
        assert said and all(answer in output for output in said), start
