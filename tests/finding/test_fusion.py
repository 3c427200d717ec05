from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cell.finding.locator import Locator
from cell.geometry.frame import ArmError
from cell_drivers.sim.render import Renderer
from cell_drivers.sim.world import World, placed, spiral
from tests.scenes import PRECISE, known

VIEWS = spiral(count=3, distance=0.24, elevations=(0.8, 1.1), turns=0.6)


@cache
def frame(view, x):
    return Renderer(seed=view).frame(World([placed("clamp", x, yaw=0.5)]), VIEWS[view])


@pytest.mark.parametrize("stated", [None, ArmError(*PRECISE)])
@pytest.mark.parametrize(
    "places", [(0, 0, 0.003), (0, 0, 0.008), (0, 0.008, 0.008), (0, 0, 0.025), (-0.04, -0.04, 0.04)]
)
def test_a_part_that_moved_between_views_is_reported_where_it_lies_now(places, stated):
    clamp = known("clamp")
    frames = [replace(frame(view, x), arm_error=stated) for view, x in enumerate(places)]
    (sure,) = (one for one in Locator([clamp.model], 0.0).fuse(frames) if one.probability > 0.7)
    truth = placed("clamp", places[-1], yaw=0.5).base_from_part @ clamp.solid_from_part
    miss = sure.base_from_part.translation - truth.translation
    assert np.linalg.norm(miss) < 0.0005
    assert miss @ np.linalg.solve(sure.base_covariance[:3, :3], miss) < 16


def test_a_part_that_shows_from_one_direction_and_not_from_the_others_is_not_sure():
    bare = [Renderer(seed=view).frame(World([]), VIEWS[view]) for view in range(2)]
    locator = Locator([known("clamp").model], 0.0)
    assert locator.locate(frame(2, 0))[0].probability > 0.9
    assert all(one.probability < 0.9 for one in locator.fuse([*bare, frame(2, 0)]))


def test_views_from_one_place_do_not_vouch_for_its_pose():
    (sighting,) = Locator([known("clamp").model], 0.0).fuse([frame(0, 0)] * 3)
    assert sighting.position_uncertainty > 0.003
