"""`everycall run`. This process owns the run; the program, and each Python under it, joins it."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import click
from msgspec.structs import replace

from everycall._cli import caps, child, program, proxy, run_settings, run_summary, terminal
from everycall._cli.observers import check_observers, observer_option
from everycall._cli.options import no_content_option, recording_store_option
from everycall._recording import children, losses
from everycall._recording.budget import run_budget
from everycall._recording.children import JoinedRun, locate
from everycall._recording.lookout import sightings_of
from everycall._recording.privacy import Privacy
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._records.unrecorded import Clue
from everycall._runtime.context import PrivacyRules
from everycall._runtime.ids import new_run_id
from everycall._store.sink import open_sink
from everycall._taps import programs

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
@recording_store_option
@observer_option
@no_content_option
@run_settings.prices_option
@run_settings.redact_option
@caps.max_cost_option
@caps.max_calls_option
@click.option(
    "--proxy", "with_proxy", is_flag=True, help="Also record programs in other languages, through a proxy."
)
@proxy.upstream_option
@click.option(
    "--replay",
    "replayed",
    metavar="RUN",
    help="Answer from this stored run while the requests match, then go live. Tools run again.",
)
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
    max_cost: float | None,
    max_calls: int | None,
    with_proxy: bool,
    upstream_options: Sequence[str],
    replayed: str | None,
    name: str | None,
    words: Sequence[str],
) -> None:
    """Run a program and record every model call that it and its child processes make.

    The program keeps its input, output, signals and exit status. The summary goes to stderr.
    """
    if upstream_options and not with_proxy:
        raise click.UsageError("--upstream is a setting of the proxy. Add --proxy.")
    argv = program.command_line(words)
    settings = run_settings.load(prices, redact)
    check_observers(observers, settings.folders)
    store = locate(store)
    name = Redactor().text(name) if name else program.name(words, content=not no_content)
    name = Privacy(PrivacyRules(redact=(settings.redact,))).name(name) if settings.redact else name
    run = Run(id=new_run_id(), name=name, started_at=time.time())
    limits = caps.given(max_cost, max_calls)
    with child.catching_signals() as signals, ExitStack() as while_running:
        launch, replay_folder = proxy.Command(argv, {}), None
        if replayed is not None:
            from everycall._cli.replaying import replaying

            plan = replaying(store, replayed, settings.redact, with_proxy=with_proxy)
            replay_folder = while_running.enter_context(plan).folder
        if with_proxy:
            if limits:
                while_running.enter_context(run_budget(store, run.id, limits, settings.rates))
            recording = proxy.recorder_settings(store, observers, not no_content, settings)
            launch = while_running.enter_context(proxy.behind_proxy(argv, upstream_options, run, recording))
        sink = open_sink(store, run)
        losses_folder, status = losses.make_folder(), 126
        unseen = [] if with_proxy else list(programs.examine(argv, os.environ))
        try:
            added = children.environment(
                JoinedRun(
                    store,
                    run.id,
                    content=not no_content,
                    observers=observers,
                    redact=settings.redact_name,
                    rates=settings.rates,
                    caps=limits,
                    folders=settings.folders,
                    losses_folder=losses_folder,
                    replay_folder=replay_folder,
                )
            )
            status = child.run(launch.argv, os.environ | launch.variables | added, signals)
        except OSError as error:
            failure = f"everycall: {program.name(argv[:1], content=True)} could not start: {error.strerror}."
        else:
            failure = ""
        finally:
            while_running.close()
            unseen += [Clue("unjoined_python")] if losses.has_unjoined(losses_folder) else []
            sink.note_sightings(sightings_of(unseen))
            outcome = _outcome(status, losses.has_shut_down(losses_folder))
            sink.note_dropped(losses.collect(losses_folder) + launch.unreported())
            # The program has done its own waiting for a store that is down.
            patience = max(_CLOSE_S - sink.down_s, _LAST_TRY_S)
            sink.close(replace(run, ended_at=time.time(), outcome=outcome), patience)
        # Whatever has become of stderr, the status is the program's.
        with suppress(OSError, AttributeError):
            lines = [terminal.paint(failure) or run_summary.report(store, run.id, sink.unreported)]
            if status == 1 and (cure := program.other_python(argv)):
                lines += map(terminal.paint, cure)
            terminal.write(lines, err=True)
    child.exit_like(status)


def _outcome(status: int, has_shut_down: bool) -> str:
    if has_shut_down and status in (-signal.SIGTERM, 128 + signal.SIGTERM):
        return "ok"
    if status in (-signal.SIGINT, 128 + signal.SIGINT):
        return "cancelled"
    return "ok" if status == 0 else "error" if status > 0 else "interrupted"
