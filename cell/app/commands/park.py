"""`cell park`"""

from cell.app.live import DEFAULT_CONFIG, Config, DryRun, Yes, operator
from cell.app.output import stdout
from cell.station.opening import Bench


def command(*, config: Config = DEFAULT_CONFIG, yes: Yes = False, dry_run: DryRun = False) -> None:
    """Move the arm to its rest pose by a safe path, homing it first if it must. It keeps holding there."""
    with Bench(config) as bench:
        bench.connect_arm(confirm=operator(yes), dry_run=dry_run).park()
    stdout.print("The arm is parked. `cell release` switches its torque off.")
