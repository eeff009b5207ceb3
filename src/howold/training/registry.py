"""The registry of training recipes. It does not import PyTorch."""

import hashlib
import inspect
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from howold.errors import HowoldError

if TYPE_CHECKING:
    from torch import nn

    from howold.training.trainer import Trainer

RecipeFunction = Callable[["Trainer"], "nn.Module"]
"""Takes a `Trainer`, and returns a fitted module that maps a `BackboneOutput` to a `HeadOutput`."""

DEFAULT_METHOD, LORA, ALL = "default", "lora", "all"
ENTRY_POINT_GROUP = "howold.recipes"
BUILT_IN_MODULE = "howold.training.recipes"
ATTRIBUTES = ("gender", "race")


@dataclass(frozen=True)
class Recipe:
    """A training method. `register_recipe` describes the fields."""

    name: str
    function: RecipeFunction | str
    family: str = "custom"
    source: str = "unpublished"
    summary: str = ""
    backbone: str | None = None
    needs: tuple[str, ...] = ()

    def load(self) -> RecipeFunction:
        try:
            function = resolve_name(self.function) if isinstance(self.function, str) else self.function
        except (AttributeError, ImportError, ValueError) as error:
            raise HowoldError(f"cannot import the recipe {self.name} from {self.function}: {error}") from error
        if not callable(function):
            raise HowoldError(f"the recipe {self.name} must be a function of a Trainer, not {function!r}")
        return function

    def version(self) -> str:
        """Returns a hash of the recipe's source file, so that an edited recipe does not resume an old checkpoint."""
        try:
            return hashlib.sha256(Path(inspect.getfile(self.load())).read_bytes()).hexdigest()
        except (OSError, TypeError):  # it has no file, as in a notebook, so it never resumes
            return uuid.uuid4().hex


_registered: dict[str, Recipe] = {}


def register_recipe(
    name: str,
    recipe: RecipeFunction | str,
    *,
    family: str = Recipe.family,
    source: str = Recipe.source,
    summary: str = "",
    backbone: str | None = None,
    needs: str | Sequence[str] = (),
) -> None:
    """Makes `name` a method of `howold.train` in this process. A package uses the `howold.recipes` entry point.

    Args:
        name: One word, which may have hyphens. Registering it again replaces the recipe, unless that is built in.
        recipe: A function that takes a `Trainer` and returns a fitted head, or "MODULE:FUNCTION" to import on use.
        family: The kind of method, such as "ranking", for `howold methods`.
        source: Its paper, for `howold methods` and the model's card.
        summary: One line about it. By default, the first line of the function's docstring.
        backbone: A backbone that the method always uses, in place of `--backbone`.
        needs: The auxiliary labels that it requires: "gender", "race" or both.

    Raises:
        HowoldError: if the name is taken or malformed, or `needs` has an unknown label.
    """
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise HowoldError(f"a recipe's name must be one word, not {name!r}")
    if name in (LORA, ALL) or (name in _registered and str(_registered[name].function).startswith(BUILT_IN_MODULE)):
        raise HowoldError(f"{name} is a built-in method; give the recipe another name")
    needs = (needs,) if isinstance(needs, str) else tuple(needs)
    if not set(needs) <= set(ATTRIBUTES):
        raise HowoldError(f"a recipe can need only {' or '.join(ATTRIBUTES)} labels, not {', '.join(needs)}")
    if not (summary or isinstance(recipe, str)):
        summary = (inspect.getdoc(recipe) or "").partition("\n")[0].removesuffix(".")
    _registered[name] = Recipe(name, recipe, family, source, summary, backbone, needs)


def list_recipes() -> dict[str, Recipe]:
    """Returns the built-in, registered and installed recipes, without importing any of them."""
    return _registered | {
        point.name: Recipe(point.name, point.value, source=point.dist.name if point.dist else "", summary=point.value)
        for point in entry_points(group=ENTRY_POINT_GROUP)
        if point.name not in (*_registered, LORA, ALL)
    }


def find_recipe(method: str | RecipeFunction) -> Recipe:
    """Returns the recipe with that name or function."""
    if callable(method):
        registered = (recipe for recipe in _registered.values() if recipe.function is method)
        return next(registered, Recipe(getattr(method, "__name__", "custom").strip("<>"), method))
    if method not in _registered:
        if method not in (recipes := list_recipes()):
            raise HowoldError(f"no method {method!r}; choose from {', '.join([*recipes, LORA, ALL])}")
        recipes[method].load()  # importing an installed recipe may register it, with its needs and its backbone
        return _registered.get(method, recipes[method])
    return _registered[method]
