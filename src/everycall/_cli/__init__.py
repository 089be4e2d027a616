"""The `everycall` command. Each subcommand is the `command` of a module here, loaded when it is named."""

import errno
import importlib

import click

COMMANDS = {
    "run": "Run a program and record every model call that it makes.",
    "proxy": "Record programs in any language, through a proxy on this machine.",
    "runs": "List the recorded runs.",
    "show": "Draw a run's steps and attempts, or one attempt's conversation.",
    "costs": "Sum tokens and cost by model, day, session, attribute or another key.",
    "explain": "Say where a run's money went, and what would have saved it.",
    "diff": "Show what changed between two runs, or fail if the cost grew.",
    "search": "Find the attempts whose messages, reply or error hold a text.",
    "export": "Write a run as JSON Lines.",
    "coverage": "Report which prompts, tools and decisions were exercised.",
    "report": "Write a run as one offline HTML file.",
    "view": "Browse the store in a web browser.",
    "prune": "Delete old runs, or one customer's records, and free their space.",
    "doctor": "Say which clients here are covered, and whether the store works.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        from everycall._store.errors import StoreError

        try:
            return super().invoke(ctx)
        except StoreError as error:
            raise click.ClickException(" ".join(str(error).split())) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EFBIG):
                raise
            raise click.ClickException(
                f"The output is incomplete: {error.strerror}. Free some space, or write it elsewhere."
            ) from None


@click.group("everycall", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="everycall", message="everycall %(version)s")
def main() -> None:
    """Account for every model call that an LLM agent makes.

    Start with `everycall run your_script.py`, then `everycall show`.
    """
