"""The modules that a program should not have to wait for before it starts."""

SLOW_TO_IMPORT = ("asyncio", "dataclasses", "importlib.metadata", "inspect", "msgspec", "socket", "wrapt")
WORKERS_CODE = (
    "everycall._prices",
    "everycall._recording.pipeline",
    "everycall._records.redaction",
    "everycall._wire.apis.chat",
    "everycall.integrations._frameworks",
)


def among(printed_modules, *names):
    """Those of `names` that are in the output of `print(*sys.modules)`."""
    modules = printed_modules.split()
    assert "everycall" in modules
    return [name for name in names if name in modules]
