import click

from howold.progress import printable
from howold.training.registry import LORA, list_recipes


@click.command()
def methods() -> None:
    """List the recipes that `howold train --method` takes."""
    for name, recipe in list_recipes().items():
        needs = f" Needs {' and '.join(recipe.needs)} labels." if recipe.needs else ""
        click.echo(printable(f"{name:<17} {recipe.family:<15} {recipe.source}: {recipe.summary}.{needs}"))
    click.echo(f"{LORA:<17} {'language model':<15} Hu 2021: low-rank adapters on the hf: model that --backbone names.")
