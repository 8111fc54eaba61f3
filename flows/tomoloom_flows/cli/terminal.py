"""Where the command prints. Markup is off, so users' text stays text."""

from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False)


def plain_table(*headers: str) -> Table:
    return Table(*headers, box=None, show_header=bool(headers), pad_edge=False)
