from importlib.resources import files

import click

_DEPLOY_FILES = {path.name: path for path in files("tidings").joinpath("deploy").iterdir()}


@click.command()
@click.argument("name", type=click.Choice(sorted(_DEPLOY_FILES)))
def show_command(name: str) -> None:
    """Print a file of the repository's deploy/ directory, for installations without a checkout."""
    click.echo(_DEPLOY_FILES[name].read_text(encoding="utf-8"), nl=False)
