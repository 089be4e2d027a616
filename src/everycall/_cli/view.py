"""`everycall view`: serve the store to a browser on this machine."""

import threading
import webbrowser
from contextlib import suppress

import click

from everycall._cli.options import port_option, store_option
from everycall._runtime import loopback
from everycall._runtime.config import SettingsError


@click.command("view")
@store_option
@port_option(8642)
@click.option("--open", "open_browser", is_flag=True, help="Open the viewer in the default browser.")
def command(store: str, port: int, open_browser: bool) -> None:
    """Browse the store in a web browser, and follow runs as they happen.

    The viewer only reads, and only this machine can reach it. It may be started before the store exists.
    """
    try:
        from everycall._view.server import ViewedStore, build_server
    except ImportError as error:
        raise click.ClickException(
            f"The viewer needs Starlette and uvicorn ({error}). Install them: pip install 'everycall[view]'. "
            "`everycall report -o run.html` works without."
        ) from None
    viewed = ViewedStore(store)
    server = build_server(viewed)
    try:
        listener = loopback.listen(port)
    except SettingsError as error:
        raise click.ClickException(str(error)) from None
    with listener, suppress(KeyboardInterrupt):
        url = f"{loopback.url_of(listener)}/"
        click.echo(f"Viewing {click.format_filename(viewed.location)} at {url} (Ctrl-C stops)")
        if viewed.is_awaited:
            click.echo("There is no store there yet. The page fills when a run starts.", err=True)
        if open_browser:
            # A text-mode browser does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run([listener])
