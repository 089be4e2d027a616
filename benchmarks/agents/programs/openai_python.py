"""The openai SDK, with one retry."""

from benchmarks.agents.program import Program
from tests.support.provider import Failure

PROGRAM = Program(title="openai (Python)", pip=["openai"], script=[Failure(500)], retries=1)


def main():
    from openai import OpenAI

    print(OpenAI().responses.create(model="gpt-4o-mini", input="Say hi.").output_text)


if __name__ == "__main__":
    main()
