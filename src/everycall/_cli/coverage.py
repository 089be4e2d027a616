"""`everycall coverage`: the report of `pytest --agent-cov`, from stored runs."""

import dataclasses
from pathlib import Path

import click

from everycall._cli.options import store_option
from everycall._cli.terminal import paint, write
from everycall._coverage.measure import Meter
from everycall._coverage.reports.files import as_json, write_reports
from everycall._coverage.reports.terminal import lines, listing
from everycall._coverage.rules import load_rules
from everycall._coverage.settings import load_settings
from everycall._records.formats import printable
from everycall._runtime.config import SettingsError, project_root
from everycall._store.location import DEFAULT_STORE
from everycall._store.queries import open_queries


@click.command("coverage")
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@store_option
@click.option("--all", "every_run", is_flag=True, help="Measure every run in the store together.")
@click.option(
    *("--source-dir", "--agent-source-dir", "agent_source_dir"),
    multiple=True,
    metavar="DIR",
    help="Where the agent's source is; may be repeated. Default: the project's root.",
)
@click.option(
    *("--json", "--agent-cov-json", "agent_cov_json"),
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write JSON; with no FILE, print it in place of the table.",
)
@click.option("--xml", "--agent-cov-xml", "agent_cov_xml", metavar="FILE", help="Write Cobertura XML.")
@click.option(
    "--html", "--agent-cov-html", "agent_cov_html", metavar="PATH", help="Write FILE.html, or DIR/index.html."
)
@click.option(
    "-v",
    "--verbose",
    "--agent-cov-verbose",
    "agent_cov_verbose",
    is_flag=True,
    help="List covered items too.",
)
@click.option(
    *("--fail-under", "--agent-cov-fail-under", "agent_cov_fail_under"),
    metavar="PERCENT",
    help="Exit with status 1 under this coverage.",
)
@click.option(
    *("--delegations", "--agent-cov-delegations", "agent_cov_delegations"),
    is_flag=True,
    help="Count handoffs between agents in the total.",
)
@click.option("--prompt-prefixes", multiple=True, metavar="A_,B_", help="More starts of prompts' names.")
@click.option("--prompt-suffixes", multiple=True, metavar="_A,_B", help="More ends of prompts' names.")
def command(runs: tuple[str, ...], store: str, every_run: bool, **options: object) -> None:
    """Report which prompts, tools, decisions and recoveries were exercised in RUN, by default the newest.

    With no store, it lists them. The source is read, never run.
    Settings also come from [tool.everycall] in pyproject.toml.
    """
    if runs and every_run:
        raise click.UsageError("Give either RUN or --all, not both.")
    cwd = Path.cwd()
    root = project_root(cwd)
    to_stdout = options["agent_cov_json"] == "-"
    try:
        settings = load_settings(root, {name.replace("_", "-"): each for name, each in options.items()}, cwd)
        if to_stdout:
            settings = dataclasses.replace(settings, json=None)
        rules = load_rules(settings)
    except SettingsError as error:
        raise click.UsageError(printable(str(error))) from None
    # A store or a run that was asked for by name, and is not there, is an error.
    only_list = store == DEFAULT_STORE and not runs and not Path(store).exists()
    if only_list:
        report = Meter(settings, rules).report(had_records=False)
    else:
        with open_queries(store) as queries:
            chosen = list(queries.runs()) if every_run else [queries.resolve(each) for each in runs or [None]]
            meter = Meter(settings, rules)
            for run in chosen:
                meter.read_run(queries, run)
        report = meter.report()
    failure = report.failure(settings.fail_under)
    if to_stdout:
        click.echo(as_json(report), nl=False)
        if failure:
            write([paint(failure, "bad")], err=True)
    elif only_list:
        write(paint(*line) for line in listing(report, settings.fail_under))
        write([paint(f"There is no store at {store}. To measure the items, use `pytest --agent-cov`.")])
    else:
        write(paint(*line) for line in lines(report, verbose=settings.verbose, threshold=settings.fail_under))
    try:
        for path in write_reports(report, settings):
            write([paint(f"Wrote {settings.relative(path)}")], err=to_stdout)
    except SettingsError as error:
        raise click.ClickException(printable(str(error))) from None
    if failure:
        raise SystemExit(1)
