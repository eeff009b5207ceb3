import click

from howold.training.catalogue import LORA, METHODS


@click.command()
def methods() -> None:
    """List the recipes that `howold train --method` takes."""
    for name, listing in METHODS.items():
        needs = f" Needs {' and '.join(listing.needs)} labels." if listing.needs else ""
        click.echo(f"{name:<17} {listing.family:<15} {listing.source}: {listing.summary}.{needs}")
    click.echo(f"{LORA:<17} {'language model':<15} Hu 2021: low-rank adapters on the hf: model that --backbone names.")
