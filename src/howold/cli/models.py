import click

from howold.models import DEFAULT, OnnxModel
from howold.models.registry import BUILT_IN, backends
from howold.network import bundled


@click.command()
def models() -> None:
    """List the bundled model, with its terms, and the backends."""
    model = OnnxModel(bundled("age", "cpu").result())
    click.echo(f"{DEFAULT}  {model.description} Terms: {model.terms}")
    for prefix, point in backends().items():
        click.echo(f"{prefix}:NAME  {BUILT_IN[prefix][1] if prefix in BUILT_IN else f'From {point.module}.'}")
