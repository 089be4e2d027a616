"""Fallback beneath an SDK: HTTP clients that send each model request down the legs."""

from typing import TYPE_CHECKING

__all__ = ["httpx"]

if TYPE_CHECKING:
    import httpx2 as httpx
else:
    try:
        import httpx2 as httpx
    except ImportError:
        try:
            import httpx
        except ImportError:
            raise ImportError("A Fallback's HTTP clients need httpx2 or httpx: pip install httpx2") from None
