from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from palme_experiments.reporting.tables import Table


def print_table(table: Table) -> None:
    if not table.rows:
        return
    drawn = RichTable(
        title=Text(table.title, "bold"),
        box=box.SIMPLE_HEAD,
        title_justify="left",
        collapse_padding=True,
        pad_edge=False,
        show_edge=False,
    )
    for name in table.header:
        drawn.add_column(Text(name), overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    Console().print(drawn, Text("\n".join(table.notes) + "\n", "dim"))
