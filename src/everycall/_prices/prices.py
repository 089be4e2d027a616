"""What a reply cost: at the user's own rates, else what the reply states, else at list prices.

A cost is whole or it is `None`. The one exception is a fee without a price, which the cost names.
"""

from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from everycall._prices import catalog, listed
from everycall._prices.estimates import estimate_input_tokens, estimate_output_tokens
from everycall._prices.own import OwnRates
from everycall._prices.rates import FEES, Rates, Tariff
from everycall._records.attempts import CostSource, Usage
from everycall._records.cache import Cache
from everycall._wire.apis.finish_reasons import PENDING
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Billing, Reply, Request

_PERIOD_S = 900
"""No list price changes within a quarter of an hour of the clock, so a look-up holds for that long."""
_MAX_CACHED = 1024
_MAX_NAME = 512
_STANDARD = Billing()
_LISTED_TARIFFS: Cache[Hashable, Tariff] = Cache(_MAX_CACHED)


class Cost(Struct, frozen=True, gc=False):
    usd: float
    source: CostSource
    unpriced_fees: tuple[str, ...] = ()
    """The fees that apply and have no known price. `usd` leaves them out."""


class Prices:
    """Prices replies. `own` maps a model pattern to the user's rates; the first match wins.

    Making one is cheap: the price list is read when a price is first needed. Every `at` is an epoch time.
    """

    def __init__(self, own: Mapping[str, Mapping[str, float]] | None = None) -> None:
        self._own = OwnRates({} if own is None else own)
        # Without rates of their own, all share one cache, so that a short recording starts warm.
        self._tariffs = Cache(_MAX_CACHED) if own else _LISTED_TARIFFS

    def cost(self, request: Request, reply: Reply, at: float) -> Cost | None:
        """`None` if the reply states no cost, and the model has no price or a priced count is unknown."""
        if reply.usage is None and reply.billing is None:
            return None
        billing = reply.billing or _STANDARD
        names = (billing.model,) if billing.model else (reply.response_model, request.model)
        if billing.stated_usd is None:
            return self._at_rates(request, names, reply.usage, billing, at)
        own = self._own.find(_usable(names)) and self._at_rates(request, names, reply.usage, billing, at)
        return own or Cost(billing.stated_usd, "stated")

    def estimate(self, request: Request, reply: Reply, at: float) -> float | None:
        """Dollars guessed from sizes, for a reply without usage.

        `None` if the model has no price, or the reply failed or was put off before any output.
        """
        if request.messages is None or api_named(request.api).is_generic:
            return None
        output = estimate_output_tokens(request, reply)
        if not output and (reply.outcome == "error" or reply.provider_finish_reason in PENDING):
            return None
        usage = Usage(estimate_input_tokens(request), output)
        cost = self.cost(request, replace(reply, usage=usage), at)
        return cost.usd if cost else None

    def rates(
        self, request: Request, at: float, *, input_tokens: int = 0, response_model: str | None = None
    ) -> Rates | None:
        """The standard tier's rates for a prompt of `input_tokens`. `None` if the model has no price.

        Of the request, only `model`, `provider` and `base_url` are read.
        """
        return self._tariff(request, (response_model, request.model), _STANDARD, at).rates(input_tokens)

    def _at_rates(
        self,
        request: Request,
        names: tuple[str | None, ...],
        usage: Usage | None,
        billing: Billing,
        at: float,
    ) -> Cost | None:
        tariff = self._tariff(request, names, billing, at)
        cost = _cost_of_one_model(request.api, tariff, billing.billed_usage or usage, billing)
        for other in billing.other_models:
            its_billing = Billing(billing.context, other.units, batch=billing.batch)
            extra = self._at_rates(request, (other.model,), other.usage, its_billing, at)
            if cost and extra:
                cost = replace(cost, usd=cost.usd + extra.usd)
            elif cost and other.fee:
                cost = replace(cost, unpriced_fees=tuple(dict.fromkeys((*cost.unpriced_fees, other.fee))))
            else:
                return None
        return cost

    def _tariff(self, request: Request, names: tuple[str | None, ...], billing: Billing, at: float) -> Tariff:
        context = billing.context
        if billing.batch or (context and ("service_tier", "batch") in context):
            context = (*context, listed.BATCH)
        key = (request.base_url, request.provider, names, context, at // _PERIOD_S)
        tariff = self._tariffs.get(key)
        if tariff is None:
            tariff = self._look_up(request, _usable(names), dict(context), at)
            if len(repr(key)) <= 4 * _MAX_NAME:
                self._tariffs.put(key, tariff)
        return tariff

    def _look_up(self, request: Request, names: list[str], context: dict[str, str], at: float) -> Tariff:
        own = self._own.find(names)
        if own and not (own.input or own.output or own.fees):
            return Tariff(((-1, replace(own, fees=_FREE_TOOLS)),), is_own=True)
        model = catalog.find_model(request, names)
        if own:
            return _own_tariff(own, model, names, listed.BATCH in context.items(), at)
        return listed.tariff(model, at, context) if model else Tariff()


_FREE_TOOLS = dict.fromkeys(FEES, 0.0)
"""A model that the user calls free is their own, and so are its tools."""


def _usable(names: Sequence[str | None]) -> list[str]:
    return [name for name in names if name and len(name) <= _MAX_NAME]


def _own_tariff(
    own: Rates, model: catalog.ListedModel | None, names: list[str], batch: bool, at: float
) -> Tariff:
    """The user's rates, with the list's tool fees where they name none, and the list's batch discount."""
    standard = listed.tariff(model, at, {}) if model else Tariff()
    rates = standard.rates(0)
    fees = rates.fees if rates else listed.common_fees(catalog.models_of_maker(names), at)
    tool_fees = {unit: price for unit, price in fees.items() if not FEES[unit].replaces_tokens}
    own = replace(own, fees={**tool_fees, **own.fees})
    in_batch = listed.tariff(model, at, dict([listed.BATCH])).rates(0) if batch and model else None
    if in_batch and in_batch.input and rates and rates.input:
        own = own.scaled(in_batch.input / rates.input)
    return replace(standard, steps=((-1, own),), is_own=True)


def _cost_of_one_model(api: str, tariff: Tariff, usage: Usage | None, billing: Billing) -> Cost | None:
    rates = tariff.rates((usage and usage.input_tokens) or 0)
    if rates is None:
        return None
    source: CostSource = "own" if tariff.is_own else "list"
    units = dict(billing.units)
    if tariff.always_searches or (tariff.searches_once and "web_searches" in units):
        units["web_searches"] = 1
    usd = rates.cost(usage, units) if usage and _is_whole(usage, rates, api, billing) else None
    if not units:
        return None if usd is None else Cost(usd, source)

    priced = [unit for unit in units if unit in rates.fees]
    if usd is None and not any(FEES[unit].replaces_tokens for unit in priced):
        return None
    unpriced = [FEES[unit] for unit in units if unit in FEES and unit not in priced]
    return Cost(
        (usd or 0.0) + sum(units[unit] * rates.fees[unit] for unit in priced),
        source,
        tuple(fee.name for fee in unpriced if not fee.replaces_tokens),
    )


def _is_whole(usage: Usage, rates: Rates, api: str, billing: Billing) -> bool:
    """Whether every count that would cost something is known."""
    if usage.input_tokens is None and rates.input:
        return False
    if usage.output_tokens is None and rates.output != 0:
        return billing.no_output or not api_named(api).has_output_tokens
    return True
