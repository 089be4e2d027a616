"""A run's summary as plain text, and the way numbers are written wherever people read them."""

from collections.abc import Iterable, Mapping

from everycall._records.totals import Totals

UNKNOWN = "?"
_NOTABLE_EVENTS = ("retry", "abandon_stream_retry", "degrade", "recover")
_HEADINGS = ("model", "calls", "attempts", "failed", "input", "cached", "output", "cost")

_NOTHING_SEEN = """\
everycall: no model calls were seen. Check that:
  - the program got as far as calling a model;
  - its client uses httpx2, httpx, aiohttp or urllib3, not gRPC or websockets (`everycall doctor` tells);
  - under `everycall run`, its Python has everycall installed and is not started with -I, -E or -S;
  - with `record()`, the calls start inside the block (a server needs `process=True`)."""


def format_tokens(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def format_cost(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if 0 < usd < 1e-6:
        return "<$0.000001"
    return f"${usd:,.{2 if usd >= 1 or not usd else 4 if usd >= 0.01 else 6}f}"


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that a terminal cannot act on them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def summarize(
    totals: Totals,
    by_model: Iterable[tuple[str | None, Totals]],
    event_counts: Mapping[str, int],
    dropped: int,
) -> str:
    if totals.attempts:
        head = f"{counted(totals.calls, 'call')}, {counted(totals.attempts, 'attempt')}"
        head += f", {totals.failed:,} failed"
        lines = [
            f"everycall: {head}, {format_seconds(totals.lost_s)} lost to retries",
            *_table(by_model, totals),
        ]
    else:
        lines = ["everycall: no model calls were kept." if dropped else _NOTHING_SEEN]
    if events := [f"{event_counts[name]:,} {name}" for name in _NOTABLE_EVENTS if event_counts.get(name)]:
        lines.append(f"  Fallback events: {', '.join(events)}.")
    if totals.unknown_usage:
        lines.append(
            f"  Not in tokens or cost: {counted(totals.unknown_usage, 'attempt')} with unknown usage."
        )
    if totals.unpriced:
        lines.append(f"  Not in cost: {counted(totals.unpriced, 'attempt')} unpriced.")
    if dropped:
        lines.append(f"  Lost: {counted(dropped, 'record')} dropped. The `everycall` logger says why.")
    return "\n".join(lines)


def _table(by_model: Iterable[tuple[str | None, Totals]], totals: Totals) -> list[str]:
    models = sorted(by_model, key=lambda each: (-(each[1].cost_usd or 0), -each[1].attempts, each[0] or ""))
    if len(models) > 1:
        models.append(("total", totals))
    rows = [_HEADINGS, *(_row(model, sums) for model, sums in models)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _row(model: str | None, totals: Totals) -> tuple[str, ...]:
    usage = totals.usage
    counts = (totals.calls, totals.attempts, totals.failed, usage.input_tokens, usage.cache_read_tokens)
    return (
        printable(model or "(unknown model)"),
        *map(format_tokens, (*counts, usage.output_tokens)),
        format_cost(totals.cost_usd),
    )
