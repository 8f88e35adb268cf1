"""Training curves from a run's metrics."""

import io
import json
from collections import defaultdict
from pathlib import Path

lazy from matplotlib import colormaps
lazy from matplotlib.figure import Figure

from palme_encoders.errors import InputError

_HELD_OUT = "validation/loss/"


def _series(path: Path) -> dict[str, list[tuple[int, float]]]:
    series = defaultdict(list)
    # The last part is empty, or a line that a running job has yet to finish.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            record = json.loads(line)
            for name in record:
                series[name].append((record["step"], record[name]))
        except ValueError, KeyError, TypeError:
            raise InputError(f"{path}, line {number}, is not a record of metrics.") from None
    return series


def draw_curves(path: Path, title: str) -> bytes:
    """A PNG: the loss of each source, and the validation scores."""
    series = _series(path)
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    losses, scores = figure.subplots(1, 2)
    scores.set_prop_cycle(color=[colormaps["tab20"](index) for index in range(20)])
    # A policy's parts have no sources, and every batch of theirs is new, so they log `right` as they go.
    for axes, prefix, whole, marker in ((losses, "loss/", "loss", ""), (scores, "validation/", "right", ".")):
        names = [name for name in series if name.startswith(prefix) and not name.startswith(_HELD_OUT)]
        names = names or [whole] * (whole in series)
        lines = [axes.plot(*zip(*series[name], strict=True), marker=marker)[0] for name in names]
        for name, line in zip(names, lines, strict=True):
            if held_out := series.get(f"validation/{name}"):
                axes.plot(*zip(*held_out, strict=True), "o", color=line.get_color())
        labels = [name.removeprefix(prefix).replace("$", r"\$") for name in names]
        axes.legend(
            lines,
            labels,
            fontsize=8,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            ncols=1 + len(names) // 21,
        )
        axes.grid(alpha=0.3)
    losses.set(xlabel="step", ylabel="loss by source (dots: validation)", yscale="log")
    scores.set(xlabel="step", ylabel="validation answers right", ylim=(0, 1.02))
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
