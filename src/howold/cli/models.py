import click

from howold.models.registry import BUILT_IN, PYTHON, backends
from howold.models.shipped import SHIPPED


@click.command()
def models() -> None:
    """List howold's own models, with their terms, and the backends."""
    for name, open_model in SHIPPED.items():
        model = open_model("cpu")
        click.echo(f"{name}  {model.description} Terms: {model.terms}")
    for prefix, point in backends().items():
        click.echo(f"{prefix}:NAME  {BUILT_IN[prefix][1] if prefix in BUILT_IN else f'From {point.module}.'}")
    click.echo(f"{PYTHON}:MODULE:NAME  Your own function or Model.")
