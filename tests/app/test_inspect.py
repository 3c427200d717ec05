"""`cell inspect`."""

from pathlib import Path

import pytest

from tests.jobs.shared import cell, write_cell
from tests.scenes import drawn

pytestmark = pytest.mark.usefixtures("here")


def test_a_live_cell_has_a_good_part_turned_until_it_passes_and_the_job_replays(capsys):
    write_cell("so101", part="key")
    drawn("key").save("key.npz")
    status, (line,) = cell("inspect", "--model", "key.npz", "--record", "key.mcap", "--report", "key.html")
    assert (status, line["verdict"], line["differences"]) == (0, "pass", [])
    assert "Turn the part" in capsys.readouterr().err
    assert "key: pass" in Path("key.html").read_text(encoding="utf-8")
    assert cell("replay", "key.mcap", "--tolerance-mm", "0")[0] == 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--tolerance-mm", "0"], 2, "Give 0.01 to 100 mm"),
        (["--camera", "camera.yaml"], 2, "does not apply without a run"),
        (["--dry-run"], 0, "then look at it from all sides"),
    ],
)
def test_nothing_moves_or_is_recorded_before_a_refusal(demo, capsys, options, status, message):
    write_cell()
    assert cell("inspect", "--model", demo / "model.npz", *options) == (status, [])
    assert message in capsys.readouterr().err
    assert not Path("recordings").exists()
