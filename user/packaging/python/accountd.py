"""Marks and pools for accountd. Every call does nothing unless accountd's shim is loaded."""

from __future__ import annotations

import ctypes
from ctypes import PYFUNCTYPE, c_char_p, c_size_t, c_void_p

__all__ = ["Pool", "balance", "is_active", "mark"]


class _Api(ctypes.Structure):
    """The start of struct accountd_api, in accountd.h."""

    _fields_ = [
        ("balance", PYFUNCTYPE(c_size_t)),
        ("pool_open", PYFUNCTYPE(c_void_p, c_char_p, c_size_t)),
        ("pool_grow", PYFUNCTYPE(None, c_void_p, c_size_t)),
        ("pool_shrink", PYFUNCTYPE(None, c_void_p, c_size_t)),
        ("pool_close", PYFUNCTYPE(None, c_void_p)),
        ("mark", PYFUNCTYPE(None, c_char_p)),
    ]


_process = ctypes.PyDLL(None)
_api = _Api.in_dll(_process, "accountd_api_v1") if hasattr(_process, "accountd_api_v1") else None


def _size(size_bytes: int) -> int:
    if size_bytes < 0:
        raise ValueError(f"a size cannot be negative, and this is {size_bytes}")
    return size_bytes


def is_active() -> bool:
    """Whether the shim is loaded."""
    return _api is not None


def balance() -> int:
    """The requested bytes outstanding, to within 64 KiB a thread; 0 with no shim."""
    return int(_api.balance()) if _api else 0


def mark(label: str = "") -> None:
    """One iteration has ended."""
    if _api:
        _api.mark(label.encode(errors="replace"))


class Pool:
    """A named reservation, shown beside the balance. A limit is reported, never enforced."""

    def __init__(self, name: str, limit_bytes: int = 0) -> None:
        arguments = name.encode(errors="replace"), _size(limit_bytes)
        self._handle = _api.pool_open(*arguments) if _api else None

    def grow(self, size_bytes: int) -> None:
        if _size(size_bytes) and _api:
            _api.pool_grow(self._handle, size_bytes)

    def shrink(self, size_bytes: int) -> None:
        if _size(size_bytes) and _api:
            _api.pool_shrink(self._handle, size_bytes)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if _api:
            _api.pool_close(handle)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
