"""DSPy's ReAct, on DSPy's own engine."""

import os

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program("DSPy", ["dspy"], answer_tool="submit")


def main():
    import dspy

    lm = dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"])
    dspy.configure(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling=True))
    print(dspy.ReAct("question -> answer", tools=[weather])(question=QUESTION).answer)


if __name__ == "__main__":
    main()
