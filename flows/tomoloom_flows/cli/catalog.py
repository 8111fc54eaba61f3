"""What `tomoloom stages` prints."""

from collections.abc import Iterator

from tomoloom import InputError
from tomoloom.base.text import suggestion
from tomoloom.experiment.reference import catalog, parameters, summary
from tomoloom_flows.cli.terminal import console, plain_table


def show_all() -> None:
    for plugin, components in catalog().items():
        table = plain_table()
        for name, component in components.items():
            table.add_row(f"  {name}", summary(component).partition("\n")[0])
        console.print(plugin, style="bold")
        console.print(table, "", sep="\n")
    console.print("`tomoloom stages NAME` explains one.")
    console.print("Priors and algorithms are for `regularized`; readers and models are for `read`.")
    console.print("Networks are for `train`.")


def show_one(name: str) -> None:
    named = {name: component for components in catalog().values() for name, component in components.items()}
    known = {name.rpartition(".")[2]: component for name, component in named.items()} | named
    if name not in known:
        raise InputError(f"there is no stage `{name}`. {suggestion(name, sorted(known))}")
    from rich.markdown import Markdown

    table = plain_table("parameter", "default", "meaning")
    for row in _rows(known[name]):
        table.add_row(*row)
    console.print(Markdown(summary(known[name])), "", table if table.rows else "It has no parameters.", sep="\n")


def _rows(component: type, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for item in parameters(component):
        yield prefix + item.name, item.default, f"{item.description} ({item.type.replace('`', '')})".strip()
        for group in item.groups:
            yield from _rows(group, f"{prefix}{item.name}.")
