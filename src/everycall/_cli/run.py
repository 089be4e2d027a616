"""`everycall run`. This process owns the run; the program, and each Python under it, joins it."""

from collections.abc import Sequence
from contextlib import ExitStack

import click

from everycall._cli import caps, program, run_settings
from everycall._cli.observers import check_observers, observer_option
from everycall._cli.options import no_content_option, recording_store_option, upstream_option
from everycall._launch import child
from everycall._launch.command_line import is_our_option
from everycall._launch.launch import Launch


class _OptionsFirst(click.Command):
    """Leaves the program's own words unparsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and is_our_option(args[at]):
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
@upstream_option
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
    launch, limits = Launch(words, argv, store, settings), caps.given(max_cost, max_calls)
    launch.joined = launch.joined._replace(content=not no_content, observers=observers, caps=limits or None)
    with child.catching_signals() as signals:
        if replayed is None and not (with_proxy or limits) and launch.may_start_first():
            launch.start(signals)
            from everycall._cli import run_owner

            status = run_owner.follow(launch, name)
        else:
            status = _prepare_and_run(
                launch, signals, name, replayed, upstream_options if with_proxy else None
            )
    child.exit_like(status)


def _prepare_and_run(
    launch: Launch,
    signals: child.Signals,
    name: str | None,
    replayed: str | None,
    upstreams: Sequence[str] | None,
) -> int:
    """Open the store, and all that serves the program, before it starts. `upstreams` ask for a proxy."""
    from everycall._cli import proxy, run_owner
    from everycall._store.sink import open_sink

    run, joined, settings = run_owner.run_of(launch, name), launch.joined, launch.settings
    command, with_proxy = proxy.Command(launch.argv, {}), upstreams is not None
    with ExitStack() as serving:
        if replayed is not None:
            from everycall._cli.replaying import replaying

            plan = serving.enter_context(
                replaying(joined.store, replayed, settings.redact, with_proxy=with_proxy)
            )
            launch.joined = joined._replace(replay_folder=plan.folder)
        if upstreams is not None:
            if joined.caps:
                from everycall._recording.budget import run_budget

                serving.enter_context(run_budget(joined.store, run.id, joined.caps, settings.rates))
            recording = proxy.recorder_settings(joined.store, joined.observers, joined.content, settings)
            command = serving.enter_context(proxy.behind_proxy(launch.argv, upstreams, run, recording))

        def stop_serving() -> int:
            serving.close()
            return command.unreported()

        sink = open_sink(joined.store, run)
        launch.start(signals, command.argv, command.variables)
        return run_owner.see_out(launch, run, sink, with_proxy=with_proxy, stop_serving=stop_serving)
