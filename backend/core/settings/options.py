"""Settings declared once, from which the command line, the API and the panel are built."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from ..errors import NerfLabError


@dataclass(frozen=True)
class Option:
    help: str
    kind: type  # bool, int, float or str; of each item if `count` is above 1
    # Value: what it means. A .blend stores a choice by its position, so new ones go last.
    choices: Mapping[str, str] | None = None
    low: float = -math.inf
    high: float = math.inf
    count: int = 1

    def check(self, name: str, value: Any) -> None:
        items = value if self.count > 1 and isinstance(value, tuple | list) else [value]
        kinds = (int, float) if self.kind is float else self.kind
        if len(items) != self.count or not all(isinstance(item, kinds) for item in items):
            raise NerfLabError(f"{name} takes {self.count} {self.kind.__name__}, not {value!r}.")
        if self.choices and value not in self.choices:
            raise NerfLabError(f"{name} is {value!r}; choose from {', '.join(self.choices)}.")
        if self.kind in (int, float) and not all(self.low <= item <= self.high for item in items):
            raise NerfLabError(f"{name} is {value}; it must be from {self.low:g} to {self.high:g}.")


def option(default: Any, help: str, kind: type | None = None, **limits: Any) -> Any:
    """A field of a `Settings` class. A default of None means automatic, and needs `kind`."""
    return field(
        default=default, metadata={"option": Option(help, kind or type(default), **limits)}
    )


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for name, (default, declared) in self.options().items():
            value = getattr(self, name)
            if value is not None or default is not None:
                declared.check(name, value)

    @classmethod
    def options(cls) -> dict[str, tuple[Any, Option]]:
        """Each setting's default and description, by name."""
        return {each.name: (each.default, each.metadata["option"]) for each in fields(cls)}

    @classmethod
    def from_options(cls, values: Mapping[str, Any]) -> Self:
        known = cls.options()
        if unknown := sorted(values.keys() - known.keys()):
            raise NerfLabError(f"No setting is named {unknown[0]}; there are {', '.join(known)}.")
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})
