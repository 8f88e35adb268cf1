"""Rewrites the tables in the docs from experiments/results/. Run it from the repository's root:

python -m palme_experiments.reporting.docs
"""

import json
import re
from pathlib import Path

from palme_experiments.evaluation.job import Results
from palme_experiments.reporting import formats, tables
from palme_experiments.reporting.comparison import Comparison, comparison_tables
from palme_experiments.reporting.retention import Retention, retention_table
from palme_experiments.reporting.transfer import Study, study_tables

_BLOCK = re.compile(r"(<!-- ([a-z-]+): ([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(kind: str, paths: list[Path]) -> tables.Table:
    if kind in ("planning", "questions"):
        return comparison_tables(Comparison.model_validate_json(paths[0].read_bytes()))[kind == "questions"]
    if kind in ("transfer", "demonstrations"):
        return study_tables(Study.model_validate_json(paths[0].read_bytes()))[kind == "demonstrations"]
    if kind == "retention":
        return retention_table(Retention.model_validate_json(paths[0].read_bytes()))
    if build_one := {"views": tables.views_table, "parity": tables.parity_table}.get(kind):
        return build_one(json.loads(paths[0].read_bytes()))
    if kind == "benchmarks":
        parts = [json.loads(path.read_bytes()) for path in paths]
        return tables.benchmark_table(parts[0] | {"rows": [row for part in parts for row in part["rows"]]})
    build = {"success": tables.success_table, "failures": tables.failure_table}[kind]
    return build([Results.from_file(path) for path in paths])


def with_current_tables(text: str, results: Path) -> str:
    def rewrite(block: re.Match[str]) -> str:
        table = _table(block[2], [results / f"{name}.json" for name in block[3].split()])
        return block[1] + formats.markdown_table(table) + block[4]

    return _BLOCK.sub(rewrite, text)


if __name__ == "__main__":
    for page in (Path("README.md"), *Path("docs").glob("*.md")):
        page.write_text(with_current_tables(page.read_text("utf-8"), Path("experiments/results")), "utf-8")
