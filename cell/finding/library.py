"""The models to look for, and what is prepared once for finding them."""

import math
from collections.abc import Iterable
from functools import cached_property

from cell.core.errors import InputError
from cell.finding.anywhere import Templates, templates_of
from cell.finding.table import Rest, rests_by_size
from cell.mixture.model import Model


class Library:
    """Arguments are as for `Locator`."""

    def __init__(self, models: Iterable[Model], table_z: float | None, distances: tuple[float, float] | None) -> None:
        self.models: dict[str, Model] = {}
        for model in models:
            if model.name in self.models:
                raise InputError(f"Two models are named {model.name!r}. Give each once, or learn one as another.")
            if model.edge_components.size < 8 or model.diameter < 1e-6:
                raise InputError(f"The model {model.name!r} has too few edges. Learn the part from more views.")
            self.models[model.name] = model
        if not self.models:
            raise InputError("There is no model to look for. Learn a part first.")
        if table_z is not None and not math.isfinite(table_z):
            raise InputError(f"The table's height must be a number of metres, not {table_z}.")
        if distances and not 0 < distances[0] <= distances[1] < math.inf:
            raise InputError(f"The distances {distances} must be the nearest and the farthest, in metres.")
        self.table_z, self._distances = table_z, distances

    def distances(self, model: Model) -> tuple[float, float]:
        return self._distances or (model.distance / 2, 2 * model.distance)

    @cached_property
    def rests(self) -> list[list[Rest]]:
        return rests_by_size(self.models.values())

    @cached_property
    def templates(self) -> dict[Model, Templates]:
        return {model: templates_of(model) for model in self.models.values()}
