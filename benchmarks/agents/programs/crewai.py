"""CrewAI, with a crew of one."""

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program(
    "CrewAI", ["crewai"], variables={"CREWAI_DISABLE_TELEMETRY": "true", "CREWAI_TRACING_ENABLED": "false"}
)


def main():
    from crewai import Agent, Crew, Task
    from crewai.tools import tool

    agent = Agent(role="Forecaster", goal="Help", backstory="Keen", llm="gpt-4o-mini", tools=[tool(weather)])
    print(
        Crew(
            agents=[agent], tasks=[Task(description=QUESTION, expected_output="A word", agent=agent)]
        ).kickoff()
    )


if __name__ == "__main__":
    main()
