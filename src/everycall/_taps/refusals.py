"""Lets an interceptor's `Refusal` through the SDKs that take any exception for a broken connection.

Such an SDK catches the exception, and then either plans a retry or wraps it in an error of its own. The
functions with which it does so are hooked to raise the refusal again, so a call that succeeds pays nothing.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from everycall._runtime.endings import Refusal
from everycall._runtime.imports import Installer
from everycall._runtime.patches import hook_existing

_OPENAI_STYLE = {"BaseClient": "_calculate_retry_timeout", "APIConnectionError": "__init__"}
_SDK_PACKAGES = ("openai.", "anthropic.", "botocore.", "aiobotocore.", "litellm.")
_LITELLM_ERRORS = ("APIConnectionError", "APIError", "InternalServerError", "ServiceUnavailableError")
_MOST_WRAPPINGS = 6


def _raise_refusal(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    error = sys.exception()
    # LiteLLM has wrapped it in an error of its own by now, or in several.
    for _wrapping in range(_MOST_WRAPPINGS):
        if error is None or not _is_caught_by_an_sdk(error):
            break
        if isinstance(error, Refusal):
            raise error
        error = error.__context__
    return wrapped(*args, **kwargs)


def _is_caught_by_an_sdk(error: BaseException) -> bool:
    """A traceback starts at the frame that has caught it. That may be the user's, making another call."""
    caught = error.__traceback__
    return caught is not None and caught.tb_frame.f_globals.get("__name__", "").startswith(_SDK_PACKAGES)


@contextmanager
def _install(methods: dict[str, str], module: ModuleType) -> Iterator[None]:
    with ExitStack() as hooks:
        for class_name, method in methods.items():
            hooks.enter_context(hook_existing(getattr(module, class_name, None), {method: _raise_refusal}))
        yield


def _keep_refusal(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args and isinstance(args[0], Refusal) else wrapped(*args, **kwargs)


def _stop_retrying(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A CrewAI agent starts its task afresh after any error."""
    wrapped(*args, **kwargs)  # This tells CrewAI's listeners, and raises if no retry is left.
    error = args[0] if args else None
    # An agent with a time limit has wrapped it.
    for candidate in (error, getattr(error, "__cause__", None)):
        if isinstance(candidate, Refusal):
            raise candidate


INSTALLERS: dict[str, Installer] = {
    "crewai.agent.core": lambda module: hook_existing(
        getattr(module, "Agent", None), {"_check_execution_error": _stop_retrying}
    ),
    "dspy.clients.errors": lambda module: hook_existing(module, {"wrap_error": _keep_refusal}),
    "openai._base_client": partial(_install, _OPENAI_STYLE),
    "anthropic._base_client": partial(_install, _OPENAI_STYLE),
    "botocore.exceptions": partial(_install, {"HTTPClientError": "__init__"}),
    "litellm.exceptions": partial(_install, dict.fromkeys(_LITELLM_ERRORS, "__init__")),
}
