"""What a model call costs, in dollars. Nothing here uses the network, and any thread may call it."""

from everycall._prices.estimates import estimate_input_tokens, estimate_output_tokens
from everycall._prices.prices import Cost, Prices
from everycall._prices.rates import Rates

__all__ = ["Cost", "Prices", "Rates", "estimate_input_tokens", "estimate_output_tokens"]
