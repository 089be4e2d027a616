"""What the providers' words for why a reply ended mean. One table serves all, since gateways mix them."""

from everycall._records.attempts import FinishReason

PENDING = ("queued", "in_progress")
"""The statuses of a reply in the background that has not ended."""

_WORDS: dict[FinishReason | None, str] = {
    "stop": "stop eos eos_token end_turn stop_sequence completed complete finish finished "
    "stop_criteria_met endoftext",
    "length": "length model_length max_tokens max_output_tokens model_context_window_exceeded incomplete "
    "error_limit",
    "tool_calls": "tool_calls tool_call function_call tool_use requires_action",
    "content_filter": "content_filter content_filtered guardrail_intervened refusal sensitive safety "
    "recitation blocklist prohibited_content spii model_armor image_safety image_prohibited_content "
    "image_recitation error_toxic",
    None: " ".join(PENDING),
}
MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
"""By the word in lower case. A word that is not here means `other`."""

FAILURES = frozenset(
    """
    error timeout network_error insufficient_system_resource abort schema_enforcement_failed
    pup_limited_disabled
    """.split()  # noqa: SIM905
)
"""The words, in lower case, that say that the reply failed, whatever it holds."""

BAD_OUTPUT = frozenset(
    """
    malformed_function_call unexpected_tool_call too_many_tool_calls missing_thought_signature
    malformed_response malformed_model_output malformed_tool_use
    """.split()  # noqa: SIM905
)
"""The words that say that the model's output went wrong. A reply with a usable tool call stands even so."""
