"""How numbers and recorded text are written wherever people read them."""

UNKNOWN = "?"


def format_count(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def counted(count: int, noun: str) -> str:
    """Such as "1 call" or "1,200 calls"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_cost(usd: float | None) -> str:
    """Smaller sums get more decimals, since one call often costs a fraction of a cent."""
    if usd is None:
        return UNKNOWN
    if 0 < usd < 1e-6:
        return "<$0.000001"
    return f"${usd:,.{2 if usd >= 1 or not usd else 4 if usd >= 0.01 else 6}f}"


def with_estimate(cost: str, estimated_usd: float) -> str:
    """A written cost, then `~` and the guess at what it leaves out. A guess takes the place of `?`."""
    if not estimated_usd:
        return cost
    guess = f"~{format_cost(estimated_usd)}"
    return guess if cost == UNKNOWN else f"{cost.removesuffix('+')}+{guess}"


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def format_bytes(size: int) -> str:
    return f"{size / 1e3:,.0f} kB" if size < 999_500 else f"{size / 1e6:,.2f} MB"


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that a terminal cannot act on them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
