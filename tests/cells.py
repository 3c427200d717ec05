"""Simulated cells that are quick to test on. Rendering, and polling the arm as it moves, take most of their time."""

from cell.station.settings import Settings


def quick(arm="sim", width=480, **simulation):
    """With smaller pictures, and an arm as fast as the guard lets it be. The demo runs with the defaults."""
    camera = {"width": width, "height": width * 3 // 4}
    return Settings.simulated(arm, **simulation).changed(camera=camera, safety={"speed_percent": 100})
