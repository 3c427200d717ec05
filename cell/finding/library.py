"""The models to look for, and what is prepared once for finding them."""

import math
from collections.abc import Iterable
from functools import cached_property

from cell.core.arrays import Array
from cell.core.errors import InputError
from cell.finding.anywhere import Index
from cell.finding.lookalikes import TWIN_SIZE, box_difference, is_other_size, twin_poses
from cell.finding.table import Rest, rests_by_size
from cell.mixture.model import Model

FEWEST_COMPONENTS = 8
MOST_TWINS = 6  # that are tried in a found part's place, the most alike; the search itself proposes any others
WIDEST_RANGE = 100  # the farthest distance over the nearest


class Library:
    """Arguments are as for `Locator`."""

    def __init__(self, models: Iterable[Model], table_z: float | None, distances: tuple[float, float] | None) -> None:
        self.models: dict[str, Model] = {}
        for model in models:
            if model.name in self.models:
                raise InputError(f"Two models are named {model.name!r}. Give each once, or learn one as another.")
            if (
                model.edge_components.size + len(model.outline_components.means) < FEWEST_COMPONENTS
                or model.diameter < 1e-6
            ):
                raise InputError(f"The model {model.name!r} has too few edges. Learn the part from more views.")
            self.models[model.name] = model
        if not self.models:
            raise InputError("There is no model to look for. Learn a part first.")
        if table_z is not None and not math.isfinite(table_z):
            raise InputError(f"The table's height must be a number of metres, not {table_z}.")
        if distances and not 0 < distances[0] <= distances[1] <= WIDEST_RANGE * distances[0] < math.inf:
            raise InputError(
                f"The distances {tuple(distances)} must be the nearest and the farthest, in metres, above zero and at "
                f"most a factor of {WIDEST_RANGE} apart. Check --distances NEAR FAR."
            )
        self.table_z, self._distances = table_z, distances
        self._twins: dict[Model, list[tuple[Model, Array]]] = {}

    def distances(self, model: Model) -> tuple[float, float]:
        """The nearest and the farthest at which a model is sought in 6-DoF."""
        return self._distances or (model.distance / 2, 2 * model.distance)

    def twins(self, model: Model) -> list[tuple[Model, Array]]:
        """The models of about its size, each with the (N, 4, 4) part_from_twin that may lay it on this one."""
        if model not in self._twins:
            differences = {other: box_difference(model, other) for other in self.models.values() if other is not model}
            alike = sorted(differences, key=differences.__getitem__)[:MOST_TWINS]
            self._twins[model] = [(one, twin_poses(model, one)) for one in alike if differences[one] <= TWIN_SIZE]
        return self._twins[model]

    def other_sizes(self, model: Model) -> list[Model]:
        """The models of about its proportions that are no twins of it, such as other sizes of one nut."""
        return [other for other in self.models.values() if is_other_size(model, other)][:MOST_TWINS]

    @cached_property
    def rests(self) -> list[list[Rest]]:
        """Every way in which a model may lie, in groups of about one size."""
        return rests_by_size(self.models.values())

    @cached_property
    def indices(self) -> list[Index]:
        """Each model's templates for the 6-DoF search."""
        return [Index(model) for model in self.models.values()]
