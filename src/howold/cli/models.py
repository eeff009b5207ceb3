import click

from howold.models import bundled_names, load_model


@click.command()
def models() -> None:
    """List the bundled models, with their terms."""
    for name in bundled_names():
        model = load_model(name)
        click.echo(f"{name}  {model.description} Terms: {model.terms}")
