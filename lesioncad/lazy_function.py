"""A reference to a function whose module Slicer's process cannot import."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LazyFunction:
    """A picklable callable that imports the function `name`, given as "module:function", when it is called."""

    name: str

    def resolve(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(self.name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.resolve()(*arguments, **keywords)
