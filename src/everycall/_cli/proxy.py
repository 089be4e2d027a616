"""`everycall proxy`, and the proxy's part of `everycall run --proxy`."""

import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty
from typing import TYPE_CHECKING, NamedTuple

import click

from everycall._cli import run_settings, run_summary, terminal
from everycall._cli.observers import check_observers, observer_option
from everycall._cli.options import no_content_option, port_option, recording_store_option, upstream_option
from everycall._launch import child
from everycall._launch.settings import RunSettings
from everycall._recording.children import locate
from everycall._recording.recorder import Recorder, RunStart, Settings
from everycall._recording.user_modules import importable
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._runtime.config import SettingsError
from everycall._runtime.context import PrivacyRules
from everycall._runtime.ids import new_run_id
from everycall._runtime.observers import Observers

if TYPE_CHECKING:
    from everycall._proxy.upstreams import Upstream

_EXTRA_MODULES = ("aiohttp", "dotenv", "multidict", "yarl")
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_WAKE_S = 0.2


class Command(NamedTuple):
    argv: Sequence[str]
    variables: dict[str, str]
    """To add to its environment."""
    unreported: Callable[[], int] = lambda: 0
    """Once the proxy has stopped: how many lost records it could not count in the store."""


@click.command("proxy")
@recording_store_option
@port_option(8643)
@upstream_option
@observer_option
@no_content_option
@run_settings.prices_option
@run_settings.redact_option
@click.option("--name", default="proxy", show_default=True, help="The run's name.")
def command(
    store: str,
    port: int,
    upstream_options: Sequence[str],
    observers: Sequence[str],
    no_content: bool,
    prices: str | None,
    redact: str | None,
    name: str,
) -> None:
    """Record the model calls of programs in any language, as one run, until Ctrl-C.

    Point each program's base URL at the proxy. For one command, `everycall run --proxy` does that for you.
    """
    store = locate(store)
    own = run_settings.load(prices, redact)
    check_observers(observers, own.folders)
    settings = recorder_settings(store, observers, not no_content, own)
    run = Run(id=new_run_id(), name=Redactor(own.redact).text(name), started_at=time.time())
    with child.catching_signals() as signals:
        with _clear_errors():
            from everycall._proxy import server, upstreams

            chosen = upstreams.choose(upstream_options, os.environ)
            listener = server.listen(port, chosen)
        with (
            listener,
            _recording(run, settings, joined=False) as recorder,
            server.serving(listener, chosen) as url,
        ):
            variables = upstreams.variables_for(chosen, url)
            _announce(url, chosen, ["Point a program at it with these variables. Ctrl-C stops it."])
            click.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
            _wait_for_stop(signals)
        with suppress(OSError):
            terminal.write([run_summary.report(store, run.id, recorder.pipeline.unreported)], err=True)


@contextmanager
def behind_proxy(
    argv: Sequence[str], upstream_options: Sequence[str], run: Run, settings: Settings
) -> Iterator[Command]:
    """Serve a proxy that adds to `run`, and give the command that uses it."""
    with ExitStack() as stack:
        with _clear_errors():
            from everycall._proxy import launching, upstreams

            chosen = upstreams.choose(upstream_options, os.environ)
            recorder = stack.enter_context(_recording(run, settings, joined=True))
            launch = stack.enter_context(launching.launching(argv, chosen, run.id))
        _announce(launch.proxy_url, chosen, launch.notes)
        yield Command(launch.argv, launch.variables, lambda: recorder.pipeline.unreported)


def recorder_settings(store: str, observers: Sequence[str], content: bool, own: RunSettings) -> Settings:
    with importable(*own.folders):
        return Settings(
            store=store,
            observers=Observers(observers),
            rules=PrivacyRules(content, (own.redact,) if own.redact else ()),
            process=True,
            keep=0,
            rates=own.rates,
        )


@contextmanager
def _recording(run: Run, settings: Settings, *, joined: bool) -> Iterator[Recorder]:
    recorder = Recorder(RunStart(run.id, run.name, run.started_at), settings, None, joined=joined)
    try:
        yield recorder
    finally:
        recorder.detach()
        recorder.finish("ok")


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        raise click.ClickException(terminal.paint(str(error))) from None
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA_MODULES:
            raise
        raise click.ClickException(
            f"The proxy needs aiohttp and python-dotenv ({error}). Install them: "
            "pip install 'everycall[proxy]'"
        ) from None


def _announce(url: str, upstreams: "Mapping[str, Upstream]", notes: Sequence[str]) -> None:
    redact = Redactor().text
    lines = [f"everycall: proxy at {url}"]
    lines += [f"  /{name} -> {redact(each.final_base)}" for name, each in upstreams.items()]
    with suppress(OSError, AttributeError):
        terminal.write(map(terminal.paint, [*lines, *notes]), err=True)


def _wait_for_stop(signals: child.Signals) -> None:
    stops = [getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)]
    while True:
        # A signal that lands on another thread does not wake this one.
        with suppress(Empty):
            if signals.caught.get(timeout=_WAKE_S) in stops:
                return
