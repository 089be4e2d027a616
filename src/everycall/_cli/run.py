"""`everycall run`. This process owns the run; the program, and each Python under it, joins it."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

import click
from msgspec.structs import replace

from everycall._cli import child, figures, program, run_settings, terminal
from everycall._cli.options import store_option, store_words
from everycall._recording import children, losses
from everycall._recording.joined import importable
from everycall._recording.privacy import Privacy
from everycall._recording.recorder import locate
from everycall._records.formats import counted
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._runtime import observer_methods
from everycall._runtime.context import PrivacyRules
from everycall._runtime.ids import new_run_id
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries
from everycall._store.sink import open_sink

_CLOSE_S = 5.0
_LAST_TRY_S = 1.0


class _OptionsFirst(click.Command):
    """Everything from the script, `-m` or `--` onwards is the program's, whatever it looks like."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] != "--" and args[at][:2] != "-m":
            at += 2 if args[at] in with_value else 1
        return super().parse_args(ctx, [*args[:at], "--", *args[at:]] if args[at:] else args)


@click.command("run", cls=_OptionsFirst)
@store_option
@click.option(
    "--observer",
    "observers",
    metavar="NAME",
    multiple=True,
    help="An installed observer, such as otel, or module:attribute. May be repeated.",
)
@click.option("--no-content", is_flag=True, help="Keep no messages, replies, tool arguments or error text.")
@run_settings.prices_option
@run_settings.redact_option
@click.option("--name", help="The run's name. Default: the command line, redacted.")
@click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="(SCRIPT | -m MODULE | -- COMMAND) [ARGS]..."
)
def command(
    store: str,
    observers: Sequence[str],
    no_content: bool,
    prices: str | None,
    redact: str | None,
    name: str | None,
    words: Sequence[str],
) -> None:
    """Run a program and record every model call that it and its child processes make.

    The program keeps its input, output, signals and exit status. The summary goes to stderr.
    """
    argv = program.command_line(words)
    settings = run_settings.load(prices, redact)
    _check(observers, settings.folders)
    store = locate(store)
    name = Redactor().text(name) if name else program.name(words, content=not no_content)
    name = Privacy(PrivacyRules(redact=(settings.redact,))).name(name) if settings.redact else name
    run = Run(id=new_run_id(), name=name, started_at=time.time())
    with child.catching_signals() as signals:
        sink = open_sink(store, run)
        losses_folder, status = losses.make_folder(), 126
        try:
            added = children.environment(
                store,
                run.id,
                content=not no_content,
                observers=observers,
                redact=settings.redact_name,
                rates=settings.rates,
                folders=settings.folders,
                losses_folder=losses_folder,
            )
            status = child.run(argv, os.environ | added, signals)
        except OSError as error:
            failure = f"everycall: {program.name(argv[:1], content=True)} could not start: {error.strerror}."
        else:
            failure = ""
        finally:
            sink.note_dropped(losses.collect(losses_folder))
            # The program has done its own waiting for a store that is down.
            patience = max(_CLOSE_S - sink.down_s, _LAST_TRY_S)
            sink.close(replace(run, ended_at=time.time(), outcome=_outcome(status)), patience)
        # Whatever has become of stderr, the status is the program's.
        with suppress(OSError, AttributeError):
            terminal.write([terminal.paint(failure) or _report(store, run.id, sink.unreported)], err=True)
    child.exit_like(status)


def _check(observers: Sequence[str], folders: Sequence[str]) -> None:
    """Refuse a bad observer now, rather than in each process of the program."""
    try:
        with importable(*folders), redirect_stdout(sys.stderr):
            observer_methods.resolve(observers)
    except (TypeError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--observer") from None


def _outcome(status: int) -> str:
    if status in (-signal.SIGINT, 128 + signal.SIGINT):
        return "cancelled"
    return "ok" if status == 0 else "error" if status > 0 else "interrupted"


def _report(store: str, run_id: str, unreported: int) -> str:
    try:
        with open_queries(store) as queries:
            run = queries.run(run_id)
            if run is None or run.ended_at is None:
                raise StoreError(f"The store {queries.location} could not be written.")
            hint = terminal.paint(f"everycall show {run_id}{store_words(queries.location)}", "strong")
            return f"\n{figures.summary(queries, run)}\nSee each call: {hint}"
    except StoreError as error:
        reason = terminal.paint(" ".join(str(error).split()))
        fate = f"lost {counted(unreported, 'record')}" if unreported else "may be lost in whole or in part"
        return f"\neverycall: there is no summary, and run {run_id} {fate}. {reason}"
