"""A dermatoscope that finds the most similar diagnosed lesions, offline.

The names here are the Python interface. They load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dermpi.errors import DermpiError

if TYPE_CHECKING:
    from dermpi.api import calibrate, correct, open_atlas, save_profile, search

__all__ = ["DermpiError", "calibrate", "correct", "open_atlas", "save_profile", "search"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dermpi' has no attribute {name!r}")
    return getattr(import_module("dermpi.api"), name)


def __dir__() -> list[str]:
    return __all__
