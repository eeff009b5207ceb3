import click

from howold.models import DEFAULT
from howold.models.onnx_model import bundled_model
from howold.models.registry import BUILT_IN, PYTHON, backends


@click.command()
def models() -> None:
    """List the bundled model, with its terms, and the backends."""
    model = bundled_model()
    click.echo(f"{DEFAULT}  {model.description} Terms: {model.terms}")
    for prefix, point in backends().items():
        click.echo(f"{prefix}:NAME  {BUILT_IN[prefix][1] if prefix in BUILT_IN else f'From {point.module}.'}")
    click.echo(f"{PYTHON}:MODULE:NAME  Your own function or Model.")
