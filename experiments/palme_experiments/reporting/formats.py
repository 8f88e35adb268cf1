"""Tables as Markdown, LaTeX and CSV. Whatever a cell holds stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence

from palme_experiments.reporting.tables import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a line break these start an option
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LATEX_WIDEST, _LATEX_LINE = 45, 170  # characters in a column before it wraps, and across the page


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    # A bracket is harmless unless a link's target follows it, and intervals use many.
    return re.sub(r"[\\`*_|~$#]|\](?=[(\[:])", r"\\\g<0>", html.escape(_one_line(text), quote=False))


def markdown_table(table: Table) -> str:
    lines = [list(map(markdown_text, row)) for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    notes = " ".join(map(markdown_text, table.notes))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + (f"\n{notes}\n" if notes else "")


def markdown(tables: Sequence[Table], pictures: Sequence[str]) -> str:
    sections = [f"## {markdown_text(table.title)}\n\n{markdown_table(table)}" for table in tables]
    return "\n".join(["# palme report\n", *sections, *(f"![Training curves]({name})\n" for name in pictures)])


def _latex_text(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def _latex_table(table: Table) -> str:
    columns = zip(table.header, *table.rows, strict=True)
    widths = [min(max(map(len, column)), _LATEX_WIDEST) + 4 for column in columns]
    kinds = "".join(f"L{{{width / max(sum(widths), _LATEX_LINE):.3f}}}" for width in widths)
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    return "\n".join(
        [
            rf"\subsection*{{{_latex_text(table.title)}}}",
            rf"\begin{{longtable}}[l]{{{kinds}}}",
            *(r"\toprule", header, r"\midrule\endhead", *rows, r"\bottomrule"),
            r"\end{longtable}",
            r"\noindent " + " ".join(map(_latex_text, table.notes)),
        ]
    )


def latex(tables: Sequence[Table], pictures: Sequence[str]) -> str:
    preamble = r"""\documentclass{article}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{array,booktabs,graphicx,longtable}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{\dimexpr#1\linewidth-2\tabcolsep}}
\begin{document}\small"""
    figures = (rf"\noindent\includegraphics[width=\linewidth]{{{name}}}" for name in pictures)
    return "\n\n".join([preamble, *map(_latex_table, tables), *figures, "\\end{document}\n"])


def _spreadsheet_safe(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def comma_separated(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_safe, row) for row in rows)
    return text.getvalue()
