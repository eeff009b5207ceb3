import click

from howold.models import DEFAULT, load_model


@click.command()
def models() -> None:
    """List the bundled models, with their terms."""
    model = load_model(DEFAULT)
    click.echo(f"{DEFAULT}  {model.description} Terms: {model.terms}")
