"""Libraries that a device does not need, and that are therefore installed only when asked for."""

from importlib.util import find_spec

from dermpi.errors import DermpiError

MODULES = {
    "hub": ("apprise",),
    "research": ("matplotlib", "sklearn"),
    "train": ("torch", "timm", "onnx", "sklearn"),
}


def require_extra(extra: str, purpose: str) -> None:
    """Refuse, with the command that installs it, unless an extra of `pyproject.toml` is installed."""
    if not all(map(find_spec, MODULES[extra])):
        raise DermpiError(
            f"{purpose} needs the {extra} extra. In the project's folder: pip install '.[{extra}]'"
        )
