import pytest
from hypothesis import given
from hypothesis import strategies as st

from everycall._coverage import templates
from everycall._coverage.items import NOWHERE, Item
from everycall._coverage.matching import Matcher, Prompt
from tests.coverage.records import attempt, function

HEAD = """
import inspect, string, textwrap
from textwrap import dedent as tidy
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate as Text
from llama_index.core import PromptTemplate
from shared import SHOP
"""

# The source of a prompt, what it sends, and a near miss.
FORMS = [
    ('"You are a careful clerk."', "You are a careful clerk.", "You are a careful cook."),
    ('"Help {name} with {topic!r:>9} today."', "Help Ann with 'tax' today.", "Help Ann with tax."),
    (
        'f"You work for {SHOP}. Greet {user()}."',
        "You work for Acme. Greet Bo.",
        "You work for Zed. Greet Bo.",
    ),
    ('"Rate %s from 1 to %(top)d, 100%% fair."', "Rate tea from 1 to 5, 100% fair.", "Rate tea from 1 to 5."),
    ('"Rate %s out of ten." % item', "Rate tea out of ten.", "Rate tea out of five."),
    ('"You serve {} in {city}.".format(SHOP, city=c)', "You serve Acme in Rome.", "You serve Zed in Rome."),
    ('"Be kind. " + SHOP + " pays you. " + extra()', "Be kind. Acme pays you. Hi", "Be kind. Zed pays you."),
    ('tidy("""\n    Line one.\n      Line two.\n""").strip()', "Line one.\n  Line two.", "Line one."),
    ('inspect.cleandoc("""Line one.\n    Line two.""")', "Line one.\nLine two.", "Line two.\nLine one."),
    ('"\\n".join(["Line one.", "Line two."])', "Line one.\nLine two.", "Line one.\nLine three."),
    ("'Reply as {{\"a\": {n}}} only.'", 'Reply as {"a": 3} only.', 'Reply as {"b": 3} only.'),
    ("'Reply as {\"a\": 1} to {who}.'", 'Reply as {"a": 1} to Bo.', 'Reply as {"a": 2} to Bo.'),
    ('string.Template("Pay $who $$${sum} now.")', "Pay Bo $5 now.", "Pay Bo $5 later."),
    ('"Hello <WHO>, welcome.".replace("<WHO>", who)', "Hello Bo, welcome.", "Hello Bo, goodbye."),
    ('"Speak up, please.".upper()', "SPEAK UP, PLEASE.", "Speak up, please."),
    ('"Be terse today." if terse else "Be chatty today."', "Be chatty today.", "Be dull today."),
    ('"Items:{% for i in x %} * {{ i }}{% endfor %} Sum them."', "Items: * a * b Sum them.", "Items: * a"),
    ('"List the item {%- if n -%} s {%- endif %} now."', "List the items now.", "List the items later."),
    ('"{% if a %}Say yes.{% else %}Say no.{% endif %}"', "Say no.", "Say maybe."),
    ('"Use {% raw %}{{ x }}{% endraw %} as is.{# why #}"', "Use {{ x }} as is.", "Use 5 as is."),
    ('Text.from_template("Sum up {text} briefly.")', "Sum up the day briefly.", "Sum up the day."),
    ('Text(template="Sum up {text} briefly.").partial(a=1)', "Sum up it briefly.", "Sum it briefly."),
    ('PromptTemplate("Context: {c}\\nAnswer: ")', "Context: sky\nAnswer:", "Context: sky"),
    ('"你是一个乐于助人的助手，请回答{q}"', "你是一个乐于助人的助手，请回答问题", "你是一个助手"),  # noqa: RUF001
]


@pytest.mark.parametrize(("source", "sent", "other"), FORMS, ids=range(len(FORMS)))
def test_a_prompt_is_covered_by_its_own_text_alone(project, source, sent, other):
    """However a prompt is built and filled, what it sends covers it and a near miss does not."""
    project.write(app=f"{HEAD}MAIN_PROMPT = {source}\n", shared='SHOP = "Acme"')
    assert project.covered(attempt(sent)) == {"MAIN_PROMPT": True}
    assert project.covered(attempt(other)) == {"MAIN_PROMPT": False}


def test_prompts_are_found_by_name_keyword_and_scope(project):
    """The documented names and keywords give one item each, at their line, and nothing else does."""
    project.write(
        app="""
        PROMPT_A = "First of the prompts."
        TEMPLATE_B: str = "Second of the prompts."
        class Desk:
            SYS_MSG_C = "Third of the prompts."
            def ask(self, system_prompt="Fourth of the prompts."):
                SYSTEM_MESSAGE = (
                    "Fifth of "
                    "the prompts."
                )
        RULES = "Sixth of the prompts."
        clerk = Agent(instructions=RULES, system_prompt=PROMPT_A)
        Agent(name="judge", instructions="Seventh of the prompts.")
        ASK_ME = "Eighth of the prompts."
        DEFAULT_PROMPT = PROMPT_A
        PROMPT_LIMIT = 3
        PROMPT_FILE = "prompts/main.txt"
        URL_TEMPLATE = "https://example.com/{id}"
        INPUT_TEMPLATE = "{question}: {{ detail }}"
        EMPTY_PROMPT = ""
        GREETING = "Not a prompt at all."
        class Recipe: ...
        Recipe(instructions="Boil the egg.")
        """
    )
    assert [(item.name, item.spot.line) for item in project.measure(prompt_prefixes="ASK_").items] == [
        *(("PROMPT_A", 1), ("TEMPLATE_B", 2), ("SYS_MSG_C", 4), ("ask.system_prompt", 5)),
        *(("SYSTEM_MESSAGE", 6), ("RULES", 10), ("judge.instructions", 12), ("ASK_ME", 13)),
    ]


def test_a_chat_template_needs_all_its_messages_in_one_request(project):
    """A template of several messages is one item, and a wrapper around a constant is not a second one."""
    project.write(
        app="""
        from langchain_core.prompts import ChatPromptTemplate, HumanMessagePromptTemplate, MessagesPlaceholder
        SYSTEM_PROMPT = "You translate into {language}."
        plain = ChatPromptTemplate.from_messages([("system", SYSTEM_PROMPT), ("human", "{text}")])
        chat = ChatPromptTemplate.from_messages([
            ("system", "You review code."),
            MessagesPlaceholder("history"),
            HumanMessagePromptTemplate.from_template("Review this: {code}"),
        ])
        """
    )
    apart = attempt("You review code."), attempt("Review this: x = 1")
    assert project.covered(*apart) == {"SYSTEM_PROMPT": False, "chat": False}
    together = attempt("Hi", "Review this: x = 1", system_prompt="You review code.")
    assert project.covered(together) == {"SYSTEM_PROMPT": False, "chat": True}


@pytest.mark.parametrize(
    ("sent", "covered"),
    [("Hi", True), ("Be fair.\nHi", True), ("This", False), ("Hi there", False), ("Say Hi", False)],
)
def test_a_short_prompt_is_not_found_by_chance(project, sent, covered):
    """A single word counts only as a sentence or line of its own."""
    assert project.write(app='PROMPT_HI = "Hi"').covered(attempt(sent)) == {"PROMPT_HI": covered}


def test_a_short_sentence_is_found_amid_other_text(project):
    """Code may splice it into a line."""
    project.write(app='STYLE_PROMPT = "Be brief."\nTONE_PROMPT = "Stay calm"')
    assert all(project.covered(attempt("Your rules are Be brief. Tone: Stay calm. Go")).values())


@pytest.mark.parametrize(
    ("sent", "covered"), [("Answer me, and keep it short always", True), ("We keep it shorter", False)]
)
def test_a_short_phrase_is_found_within_a_sentence(project, sent, covered):
    """Its text was sent, wherever the code put it, as long as its words are whole."""
    project.write(app='STYLE_PROMPT = "keep it short"')
    assert project.covered(attempt(sent)) == {"STYLE_PROMPT": covered}


@pytest.mark.parametrize(
    ("sent", "covered"),
    [
        ("Summarize the thread briefly", True),
        ("Summarize: the thread, briefly", False),
        ("Do not Summarize it as briefly as that", False),
    ],
)
def test_lone_words_around_a_placeholder_are_not_found_by_chance(project, sent, covered):
    """The space before the placeholder is part of the text, and the words must make the sentence."""
    project.write(app='SUM_PROMPT = "Summarize {text} briefly"')
    assert project.covered(attempt(sent)) == {"SUM_PROMPT": covered}


def test_a_prompt_inside_another_counts_only_if_it_is_part_of_it(project):
    """A longer prompt covers the constants it is built from, and not one that merely has the same words."""
    project.write(
        app="""
        PLAIN_PROMPT = "You are a helpful assistant."
        FRENCH_PROMPT = "You are a helpful assistant. Answer in French."
        TONE_PROMPT = "Keep a friendly tone throughout."
        SALES_PROMPT = f"{TONE_PROMPT} Offer the premium plan."
        FRAME_TEMPLATE = "Follow these rules strictly: {rules}"
        """
    )

    def covered(*sent):
        return {name for name, hit in project.covered(attempt(*sent)).items() if hit}

    assert covered("You are a helpful assistant. Answer in French.") == {"FRENCH_PROMPT"}
    assert covered("Keep a friendly tone throughout. Offer the premium plan.") == {
        "TONE_PROMPT",
        "SALES_PROMPT",
    }
    assert covered("Follow these rules strictly: You are a helpful assistant.") == {
        "FRAME_TEMPLATE",
        "PLAIN_PROMPT",
    }


def test_a_prompt_counts_only_when_it_was_sent(project):
    """A reply that holds the text, and a request that never connected, cover nothing."""
    text = "You are a careful clerk."
    project.write(app=f"A_PROMPT = {text!r}")
    unsent = attempt("Hi", text=text), attempt(text, outcome="error", status=None)
    assert project.covered(*unsent, attempt(params={"metadata": {"note": text}})) == {"A_PROMPT": False}
    blocks = {"role": "user", "parts": [{"text": text}]}
    for sent in attempt(blocks), attempt(system_prompt=text), attempt(tools=[function("f", text)]):
        assert project.covered(sent, kind="prompt") == {"A_PROMPT": True}


def test_template_files_are_prompts(project):
    """Jinja, PromptFlow and Dotprompt files are matched as they render; a page's template is no prompt."""
    project.write(
        {
            "a.j2": "{% extends 'base' %}{% block body %}Summarise {{ doc | trim }} in brief.{% endblock %}",
            "flow/chat.jinja2": "# system:\nYou chat.\n{% for t in h %}\n"
            "# user:\n{{t.q}}\n{% endfor %}\nuser:\nQ: {{q}}",
            "b.prompt": '---\nmodel: big\n---\n{{role "system"}}'
            "Plan a trip{{#if to}} to {{to}}{{/if}}, cheaply.",
            "c.prompt": "Classify {ticket} now.".encode("utf-16"),
            "index.html.j2": "<p>Welcome, {{ name }}</p>",
        }
    )
    assert project.covered() == dict.fromkeys(["a.j2", "b.prompt", "c.prompt", "chat.jinja2"], False)
    sent = "Summarise it in brief.", "You chat.", "Q: why?", "Plan a trip, cheaply.", "Classify this now."
    assert all(project.covered(attempt(*sent)).values())


def test_a_prompt_that_shows_a_key_still_matches(project):
    """Records are redacted, which neither hides the prompt nor lets the key into the report."""
    project.write(app='KEY_PROMPT = "Never repeat keys such as sk-abcdefghij0123456789 to anyone."')
    [item] = project.measure(attempt("Never repeat keys such as [redacted] to anyone.")).items
    assert item.covered
    assert "sk-abc" not in item.description


WORDS = st.text("abcé.,:%$<>\n ", min_size=1, max_size=12).map(lambda text: f"w{text}w")


@given(st.lists(st.tuples(WORDS, st.text(max_size=8)), min_size=1, max_size=4))
def test_any_filled_format_string_matches(parts):
    """Whatever the literal text and the values, `str.format` gives text that covers the template."""
    template = "".join(f"{literal} {{}} " for literal, _ in parts)
    prompt = Prompt(Item("prompt", "p", NOWHERE), templates.readings(template))
    matcher = Matcher([prompt])
    assert matcher.sent(set(matcher.search(template.format(*(value for _, value in parts))))) == {prompt}


@given(
    st.lists(st.sampled_from(["{", "}", "%", "#", "if", "endif", "else", "{%", "%}", "{{", "}}", " ", "a"]))
)
def test_no_template_breaks_the_matcher(pieces):
    """A malformed template is still found when it is sent as it is."""
    text = "Start of the prompt " + "".join(pieces)
    prompt = Prompt(Item("prompt", "p", NOWHERE), templates.readings(text))
    matcher = Matcher([prompt])
    assert matcher.sent(set(matcher.search(text))) == {prompt}
