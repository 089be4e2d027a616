"""What a request may cost, before it leaves, and what it did cost, once it has ended."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from everycall._budget.account import Amount, Claim
from everycall._prices import Prices, estimate_input_tokens, estimate_output_tokens
from everycall._records.attempts import Usage
from everycall._records.conversation import Media, all_parts
from everycall._runtime import native
from everycall._runtime.endings import OK, Ending
from everycall._runtime.interceptors import Interception
from everycall._wire import conversation
from everycall._wire.answers import total_tokens
from everycall._wire.apis import signs
from everycall._wire.apis.demands import read_demands
from everycall._wire.apis.finish_reasons import PENDING
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Billing, Reply, Request
from everycall._wire.replies import read_reply

DEFAULT_OUTPUT_TOKENS = 4096
_TOOL_PREAMBLE_TOKENS = 1000
"""More than any provider puts into a prompt that offers tools."""
_ONE_CALL = Amount(calls=1)
_NEVER_CONNECTED = re.compile(
    r"Connect(Error|Timeout|or)|NewConnection|ConnectionRefused|PoolTimeout|ProxyError"
)


class Unbounded(Exception):
    """A strict budget cannot bound the request's cost. The message finishes the sentence "It ..."."""


class Costs:
    """Prices the requests of one budget, and remembers its longest reply."""

    def __init__(self, prices: Prices, *, strict: bool) -> None:
        self._prices, self._strict = prices, strict
        self._longest_reply = 0

    def has_price(self, request: Request) -> bool:
        rates = self._prices.rates(request, native.time())
        if rates is None or rates.input is None:
            return rates is not None and not self._strict
        return rates.output is not None or not api_named(request.api).has_output_tokens

    def claim(self, sent: Interception) -> Claim:
        """Raises `Unbounded`, under `strict`. A model without a price claims no dollars."""
        request = sent.parsed
        output = request.max_tokens or max(DEFAULT_OUTPUT_TOKENS, 2 * self._longest_reply)
        output *= read_demands(request.params).answers if api_named(request.api).has_output_tokens else 0
        if self._strict:
            most = self._upper_bound(sent, output)
            return Claim(most, most)
        given = estimate_input_tokens(request)
        return Claim(self._amount(request, Usage(given, output)), self._amount(request, Usage(given, 0)))

    def _upper_bound(self, sent: Interception, output: int) -> Amount:
        """No token is shorter than a byte, and each may be written to the provider's cache."""
        request = sent.parsed
        if reason := next(_reasons_unbounded(request), None):
            raise Unbounded(reason)
        parts = (*(request.messages or ()), *(request.tools or ()), request.params)
        given = max(len(sent.body), sum(map(len, parts))) + (_TOOL_PREAMBLE_TOKENS if request.tools else 0)
        written = Usage(given, output, cache_write_tokens=given)
        for_an_hour = signs.ONE_HOUR_CACHE in sent.body
        long_lived = Billing(units=(("cache_write_1h_tokens", given),)) if for_an_hour else None
        bounds = self._amount(request, Usage(given, output)), self._amount(request, written, long_lived)
        return max(bounds, key=lambda amount: amount.usd)

    def _amount(self, request: Request, usage: Usage, billing: Billing | None = None) -> Amount:
        return self._priced(request, Reply(outcome="ok", usage=usage, billing=billing))

    def _priced(self, request: Request, reply: Reply) -> Amount:
        cost, usage = self._prices.cost(request, reply, native.time()), reply.usage or Usage()
        return Amount(cost.usd if cost else 0.0, 1, total_tokens(usage))

    def charge(self, sent: Interception, claim: Claim, ending: Ending, error: BaseException | None) -> Amount:
        """What a request that left has cost. Counts that the reply lacks are estimated."""
        request, heard, reply = sent.parsed, sent.reply, sent.reported
        if reply is None:
            if heard is None or heard.status is None:
                is_unsent = any(_NEVER_CONNECTED.search(kind.__name__) for kind in type(error).__mro__)
                return _ONE_CALL if is_unsent else claim.least
            body = b"".join(heard.chunks)
            reply = read_reply(request, heard.status, heard.headers, body, complete=ending is OK)
            if heard.status >= 300 and reply.usage is None:
                return _ONE_CALL
        usage = reply.usage or Usage()
        given, made = usage.input_tokens, usage.output_tokens
        if given is None or made is None or reply.outcome != "ok":
            is_whole = reply.outcome == "ok" and given is not None
            # A reply in the background is billed after the request that this budget saw.
            if not is_whole and (self._strict or reply.provider_finish_reason in PENDING):
                return claim.reserve
            made = max(made or 0, estimate_output_tokens(request, reply))
            given = estimate_input_tokens(request) if given is None else given
            reply = replace(reply, usage=replace(usage, input_tokens=given, output_tokens=made))
        self._longest_reply = max(self._longest_reply, made)
        cost = self._priced(request, reply)
        return cost if sent.reported_usd is None else replace(cost, usd=sent.reported_usd)


def _reasons_unbounded(request: Request) -> Iterator[str]:
    api = api_named(request.api)
    if request.messages is None or api.is_generic:
        yield "is to an API whose cost cannot be known beforehand"
    if api.has_output_tokens and not request.max_tokens:
        yield "has no output limit, such as max_tokens"
    if api.keeps_history or conversation.read_settings(api.name, request.params).continues:
        yield "continues a history that the provider keeps"
    for tool in conversation.read_tools(api.name, map(bytes, request.tools or ())):
        if tool.by_provider:
            yield f"offers {tool.kind}, a tool that the provider runs and bills"
    if extra := read_demands(request.params).extra:
        yield f"asks for {extra}"
    for message in request.messages or ():
        parts = conversation.read_message(api.name, bytes(message)).parts
        if any(isinstance(part, Media) for part in all_parts(parts)):
            yield "holds an image, a sound or a file, whose tokens its size does not bound"
