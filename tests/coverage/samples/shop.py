"""What the sample agents share. Each sends one of the two prompts, and runs one of its two tools."""

import enum
from typing import Literal

from pydantic import BaseModel

SUPPORT_PROMPT = "You answer the customers of {shop}. Look an order up before you judge it."
APOLOGY_PROMPT = "Apologise to {customer} for the delay."


class Intent(enum.Enum):
    MONEY_BACK = "refund"
    BUY = "sales"


class Verdict(BaseModel):
    intent: Intent
    urgent: bool


class Settings(BaseModel):
    mode: Literal["live", "dry"] = "live"


Detail = Literal["brief", "full"]
SYSTEM = SUPPORT_PROMPT.format(shop="Acme")
QUESTION = "Where is order 7?"
