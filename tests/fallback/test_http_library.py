"""Whether the HTTP clients are httpx2's or httpx's."""

import pytest

from tests.support.programs import run_program

OLD, NEW = ["httpx<1,>=0.23.0", "httpx2; extra == 'httpx2'"], ["httpx2<3", "httpx; extra == 'httpx'"]


@pytest.mark.parametrize(
    ("openai", "anthropic", "imported", "library"),
    [
        (NEW, NEW, "sys", "httpx2"),
        (OLD, NEW, "sys", "httpx"),
        (OLD, NEW, "openai", "httpx"),
        (OLD, NEW, "anthropic", "httpx2"),
        (NEW, OLD, "openai, anthropic", "httpx"),
    ],
)
def test_the_library_is_the_one_that_the_sdk_takes(tmp_path, openai, anthropic, imported, library):
    """An SDK that is imported counts before one that is only installed."""
    for name, requirements in {"openai": openai, "anthropic": anthropic}.items():
        (tmp_path / f"{name}.py").touch()
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text("".join(f"Requires-Dist: {each}\n" for each in requirements))
    program = f"""
        import {imported}
        from everycall import Fallback, Leg

        print(type(Fallback(Leg(), Leg()).http_client(verify=False)).__module__)
    """
    assert run_program(program, cwd=tmp_path).stdout.strip() == library


def test_with_the_alias_one_client_serves_both_sdks(tmp_path, primary):
    """Whichever library each of them is built on."""
    program = """
        import sys, httpx2
        httpx2.alias_httpx()
        import anthropic, openai
        from everycall import Fallback, Leg

        client = Fallback(Leg(), Leg()).http_client(verify=False)
        options = {"base_url": sys.argv[1], "api_key": "key", "http_client": client}
        request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
        print(openai.OpenAI(**options).chat.completions.create(**request).choices[0].message.content)
        print(anthropic.Anthropic(**options).messages.create(**request).content[0].text)
    """
    assert run_program(program, primary.url, cwd=tmp_path).stdout.count("Hello") == 2
