"""Lists the project's other sizeable texts. One that a request holds is a prompt that was missed."""

import ast
from collections.abc import Container, Iterator

from everycall._coverage import templates
from everycall._coverage.items import Item
from everycall._coverage.matching import Prompt
from everycall._coverage.source import file_prompts, wording
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.modules import Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Definition, entries, string_of, target_of
from everycall._coverage.source.texts import Texts

_MIN_WORDS = 5


def find(project: Project, documents: Documents, accounted: Container[ast.AST]) -> Iterator[Prompt]:
    """`accounted` are the texts that are known to be prompts, parts of prompts, or something else."""
    for module in project.modules():
        with project.reading(module):
            yield from _in_module(project, module, accounted)
    for file in documents.files:
        document = documents.read(file, needed=False)
        for node, leaf in document.leaves.items() if document else ():
            is_description = any(map(wording.names_other_text, leaf.keys[-1:]))
            if node not in accounted and not is_description and _is_sizeable(string_of(node) or ""):
                yield from filter(None, [document and file_prompts.prompt_of(document, leaf)])


def _in_module(project: Project, module: Module, accounted: Container[ast.AST]) -> Iterator[Prompt]:
    pending: list[tuple[ast.AST, Scope, str]] = [
        (each, module.scope, "") for each in module.body(module.scope)
    ]
    while pending:
        node, scope, name = pending.pop()
        if node in accounted or _is_never_a_prompt(node):
            continue
        if isinstance(node, Definition):
            pending += ((each, module.inner[node], node.name) for each in module.body(module.inner[node]))
            continue
        is_text = isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp)
        template = (Texts(project, None).of(node, scope) or "") if is_text else ""
        if _is_sizeable(template) and all(map(templates.has_words, readings := templates.readings(template))):
            name = name or module.file.path.stem
            yield Prompt(
                Item("prompt", name, module.spot(node), description=templates.preview(template)), readings
            )
            continue
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and (target := target_of(node)):
            name = f"{name}.{target}" if name and not target.isupper() else target
        given = entries(node) if isinstance(node, ast.Call | ast.Dict) else {}
        described = {each for key, each in given.items() if wording.names_other_text(key)}
        inside = (
            each.value if isinstance(each, ast.keyword) else each for each in ast.iter_child_nodes(node)
        )
        pending += ((each, scope, name) for each in inside if each not in described)


def _is_never_a_prompt(node: ast.AST) -> bool:
    """A docstring, an exception's message or a description."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return wording.names_other_text(target_of(node))
    return isinstance(node, ast.Raise | ast.Assert) or (
        isinstance(node, ast.Expr) and bool(string_of(node.value))
    )


def _is_sizeable(template: str) -> bool:
    return len(template) >= 10 and wording.count_words(template) >= _MIN_WORDS
