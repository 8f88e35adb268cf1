"""A recipe's batches, through all of its phases."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import palme
from palme.features import Features
from palme.mixtures import Example, Mixture, TrainingBatch, pack
from palme.sentences import unnumbered
from palme.sharding import Placement
from palme_experiments.training.recipe import AnySource, Recipe
from palme_experiments.training.sources import Source

_STATISTICS_SAMPLE = 512


class Feed:
    def __init__(
        self,
        recipe: Recipe,
        model: palme.Model,
        store: Path,
        features: Features | None = None,
        placement: Placement | None = None,
    ) -> None:
        """Reads every file, so that a bad record shows now and not in mid-run. `store` keeps what is made."""
        self._recipe, self._model, self._store = recipe, model, store
        self.features = features or {}
        self.sources = sources = self._built(recipe.sources)  # of the first phase
        self._phases = {0: sources}  # by their first batch
        for phase in sorted(recipe.phases, key=lambda phase: phase.after):
            sources = sources | self._built(phase.sources)
            self._phases[recipe.training.batches_in(phase.after)] = sources
        self._mixtures = {first: self._mixture(own, placement) for first, own in self._phases.items()}

    def __call__(self, number: int) -> TrainingBatch:
        return self._mixtures[self._phase_of(number)].batch(number)

    def sources_at(self, number: int) -> dict[str, Source]:
        return self._phases[self._phase_of(number)]

    def _phase_of(self, number: int) -> int:
        return max(first for first in self._phases if first <= number)

    def fit_statistics(self, untrained: Iterable[str]) -> None:
        for encoder in (self._model.network.encoders[name] for name in untrained):
            if type(encoder).fit is not palme.Encoder.fit:
                weighted = {name: (source, source.config.weight) for name, source in self.sources.items()}
                mixture = Mixture(weighted, self._model, 1, 1, self._recipe.training.seed)
                examples = (mixture.draw(position)[1] for position in range(_STATISTICS_SAMPLE))
                parts = (part for e in examples if isinstance(e, Example) for part in e.prefix)
                if accepted := [part for part in map(unnumbered, parts) if encoder.accepts(part)]:
                    encoder.fit(accepted)

    def _built(self, configs: Mapping[str, AnySource]) -> dict[str, Source]:
        sources: dict[str, Source] = {}
        for name, config in configs.items():
            shaped = config.model_copy(update={"batch": config.batch or self._recipe.batch})
            try:
                sources[name] = shaped.build(self._store, self._model)
                for example in sources[name].hardest(self._recipe.training.seed):
                    pack(example, self._model, shaped.shape.length)
            except palme.InputError as error:
                raise palme.InputError(f"sources.{name}: {error}") from None
        return sources

    def _mixture(self, sources: Mapping[str, Source], placement: Placement | None) -> Mixture:
        weighted = {name: (source, source.config.weight) for name, source in sources.items()}
        shapes = {name: (s.config.shape.rows, s.config.shape.length) for name, s in sources.items()}
        batch, seed = self._recipe.batch, self._recipe.training.seed
        distilled = [name for name, source in sources.items() if source.config.distilled]
        return Mixture(
            weighted, self._model, batch.rows, batch.length, seed, shapes, self.features, placement, distilled
        )
