"""Each source's scores on examples that training never sees."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from palme import InputError, Model
from palme.features import Features
from palme.loss import judged
from palme.mixtures import Mixture
from palme_encoders.compiled import compiled
from palme_experiments.training.sources import Source


def validation(
    sources: Mapping[str, Source], model: Model, features: Features, batches: int
) -> Callable[[], dict[str, float]]:
    """Gives the share that is right in each set, and under `loss/` each source's loss."""
    sets = {}
    for name, source in sources.items():
        subsets, config = source.validation_sets(), source.config
        if unknown := set(config.validate_on) - subsets.keys():
            raise InputError(
                f"sources.{name}.validate_on: no set {', '.join(sorted(unknown))}. "
                f"Choose from {', '.join(subsets)}."
            )
        for task in config.validate_on or subsets:
            only = {task: (subsets[task], 1.0)}
            mixture = Mixture(only, model, config.shape.rows, config.shape.length, features=features)
            try:  # now, so that an example that does not fit costs no training
                sets[name, task] = list(map(mixture.batch, range(batches)))
            except InputError as error:
                raise InputError(f"sources.{name}, validation set {task}: {error}") from None
    judge = compiled(model.network, judged)

    def scores() -> dict[str, float]:
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for (name, task), made in sets.items():
            for sums in map(judge, made):
                totals[f"{name}/{task}"] += sums[sources[name].config.judged_by]
                totals[f"loss/{name}"] += sums["loss"]
        return {name: float(total / max(count, 1)) for name, (total, count) in totals.items()}

    return scores
