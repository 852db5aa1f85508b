"""What other packages add to the compiler, through entry points."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any, TypeVar

T = TypeVar("T")


class PluginError(RuntimeError):
    """An installed package names something that cannot be used."""


def with_plugins(own: Mapping[str, T], group: str, fits: Callable[[Any], bool]) -> dict[str, T]:
    """`own`, and then each object in the entry point group `stepwell.<group>`, by its `name`."""
    found = dict(own)
    for point in sorted(entry_points(group=f"stepwell.{group}"), key=lambda point: point.value):
        origin = f"the plugin `{point.name} = {point.value}` of {point.dist and point.dist.name}"
        try:
            plugin = point.load()
        except Exception as error:
            raise PluginError(f"{origin} cannot be loaded: {error!r}") from error
        if not fits(plugin):
            raise PluginError(f"{origin} is {plugin!r}, which does not belong among the {group}")
        if found.setdefault(plugin.name, plugin) is not plugin:
            raise PluginError(f"{origin} is called `{plugin.name}`, which is taken")
    return found


def subclasses(base: type) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, type) and issubclass(x, base)
