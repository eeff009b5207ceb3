"""Putting every call of a job's models under one store and one spending cap, however the models were loaded."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from howold.errors import ModelError
from howold.models.backend_model import BackendModel
from howold.models.calls.budget import Budget
from howold.models.model import Model
from howold.models.registry import ModelLike, open_model
from howold.models.settings import Settings
from howold.progress import warn

DEFAULT_STORE = Path("howold-replies.sqlite")
"""Holds the paid replies of a job that was given nowhere to write."""


def backend_models(models: Iterable[Model]) -> list[BackendModel]:
    """Returns the models that call a backend, from anywhere inside `models`, each once."""
    return list({id(m): m for model in models for m in model.walk() if isinstance(m, BackendModel)}.values())


def open_for_job(model: ModelLike, settings: Settings) -> Model:
    """Opens a model without the job's store and cap, which `job_budget` gives it."""
    return open_model(model, replace(settings, store=None, max_cost=None))


def check_settings_apply(models: Iterable[ModelLike], settings: Settings) -> None:
    """Raises if settings were given that would be ignored, because every model is loaded already."""
    unused = [name for name, value in vars(settings).items() if value != getattr(Settings, name)]
    unused = [name for name in unused if name not in ("store", "max_cost", "price")]
    if unused and all(isinstance(model, Model) for model in models):
        raise ModelError(f"the model is loaded already, so give {', '.join(unused)} to load_model instead")


@contextmanager
def job_budget(models: Sequence[Model], settings: Settings, path: Path | None, *, dry: bool = False) -> Iterator[None]:
    """Within the block, the models' replies go to the job's store, and its `max_cost` holds.

    A model's own store and cap, from `load_model`, apply as well.

    Args:
        models: Any models, including compositions.
        settings: The job's. Its `store` takes the place of `path`.
        path: The job's store. With None, paid replies that would otherwise be lost go to `DEFAULT_STORE`.
        dry: Whether no call will be made, so that no store is created.
    """
    members = backend_models(models)
    paid = [member for member in members if member.is_paid]
    own_stores = {store.path: store for m in members if (store := m.caller.budget.store).path}
    path = Path(settings.store) if settings.store else path
    if path is None and any(not member.caller.budget.store.path for member in paid):
        path = DEFAULT_STORE
        if not dry:
            warn(f"Paid replies are kept in {path}, so that none is paid for twice; out= or store= chooses the place.")
    if path and not dry:
        path.parent.mkdir(parents=True, exist_ok=True)

    with ExitStack() as stack:

        def open_budget(path: Path | None, cap: float | None) -> Budget:
            if path and (store := own_stores.get(os.path.realpath(path))):  # a store can be opened only once
                return Budget(store, cap)
            return stack.enter_context(closing(Budget(path, cap)))

        budget = open_budget(path if path and (path.exists() or not dry) else None, settings.max_cost)
        reuses = paid and DEFAULT_STORE.is_file() and budget.store.path != os.path.realpath(DEFAULT_STORE)
        earlier = [open_budget(DEFAULT_STORE, None).store] if reuses else []
        for member in members:
            price = member.caller.price or (settings.price if member.is_paid else None)
            if len(paid) > 1 and member.is_paid and member.settings.price == settings.price:
                price = member.backend.price or price  # one model's price must not hide what the others cost
            stack.enter_context(member.caller.within(budget, price, earlier))
        yield
