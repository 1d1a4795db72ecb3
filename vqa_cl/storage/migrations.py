"""The settings that format 1 gained after release 0.1.

Cache entries and a sweep's folders are named by a hash of their settings. Those names stay the
same for any run that does not use the new settings, because `without_defaults` leaves them out.
"""

from typing import Any

_STAGE = {"objective": {}, "curriculum": {}, "warmup": 0, "decay": "none", "weight_decay": None}
# Each with the value that means what release 0.1 did.
ADDED: dict[str, Any] = {
    "train": _STAGE,
    "finetune": _STAGE,
    "dataset": {"reader": {}},
    "augment": {"teacher": {"lr": None, "optimiser": None}},
}
_TRANSFORMERS = ("encoder", "encoder_lr", "layers", "heads", "max_tokens")


def without_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as release 0.1 would have stored them, and those new ones that are in use."""
    return _without(_without_unread(settings), ADDED)


def with_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings of any release, in one form."""
    return _with(_without_unread(settings), ADDED)


def _without_unread(settings: dict[str, Any]) -> dict[str, Any]:
    model = settings.get("model", {})
    if model.get("network", "transformer") == "transformer":
        return settings
    return settings | {"model": {k: v for k, v in model.items() if k not in _TRANSFORMERS}}


def _without(settings: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without(value, added[key]) if _is_section(added.get(key)) else value
        for key, value in settings.items()
        if key not in added or _is_section(added[key]) or value != added[key]
    }


def _with(settings: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    filled = dict(settings)
    for key, default in added.items():
        if not _is_section(default):
            filled.setdefault(key, default)
        elif key in settings:
            filled[key] = _with(settings[key], default)
    return filled


def _is_section(value: object) -> bool:
    return isinstance(value, dict) and bool(value)
