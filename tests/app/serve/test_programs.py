"""Robot programs, played over a real socket against a simulated camera."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cell.app.main import run
from cell.app.serve.protocol import Status
from cell.geometry.pose import Pose
from cell.mixture.model import Model
from cell.runs.formats.vendors import pose_format
from cell.station.settings import Settings
from cell_drivers.sim.parts import extrude
from cell_drivers.sim.world import spiral
from tests.app.serve.robot import Robot, served
from tests.calibration import synthetic
from tests.cells import quick
from tests.scenes import drawn
from tests.test_manual import ROOT, blocks

SPOT = np.array([0.18, 0.0, 0.01])
OVER = SPOT + np.array([0.05, 0.02, 0.18])


def own_robot(**camera):
    settings = quick(part="clamp", calibrated=False)
    return settings.changed(
        arm="none", camera={"focus": 70, "exposure": 100, **camera}, work_area={"table_height_mm": None}
    )


def gap(one, other):
    return np.linalg.norm(one.translation - other.translation)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A UR that has calibrated its hand camera, scanned a part and been taught a grasp, all from nothing."""
    folder, settings = tmp_path_factory.mktemp("own"), own_robot()
    camera_from_flange = settings.camera.rough_flange_from_camera.inverse()
    with served(settings, folder, record=True) as (service, port), Robot(port) as robot:
        robot.do("format ur")
        above = Pose.looking_at(OVER, SPOT) @ camera_from_flange
        assert robot.ask("locate", above)[0] == -2
        assert "not calibrated" in robot.text("why")

        robot.do("calibrate")
        for number, camera in enumerate(synthetic.cameras(10, distance=0.2)):
            robot.do("view", Pose.from_translation((-0.07, -0.05, 0)) @ camera @ camera_from_flange)
            if number == 2:
                assert robot.ask("finish")[0] == -2  # too few, and those taken are kept
        assert robot.do("finish")[0] == 10

        robot.do("scan clamp")
        for camera in spiral(SPOT, 16, 0.17):
            robot.do("view", camera @ camera_from_flange)
        robot.do("finish")

        grip = Pose.from_rotvec((np.pi, 0, 0), (0.185, 0.004, 0.09))
        robot.do("locate", above)
        robot.do("teach top", grip)
        part_from_grip = service.rig.simulation.base_from_part("clamp").inverse() @ grip
        yield service, port, folder, above, part_from_grip


@pytest.mark.parametrize(
    ("maker", "place", "one_image_is_enough"),
    [("ur", (0.19, 0.015, 1.0), True), ("kuka", (0.17, -0.01, -2.0), False), ("abb", (0.18, 0.01, 3.0), True)],
)
def test_a_program_gets_from_calibration_to_a_grasp_pose_in_its_makers_format(
    taught, maker, place, one_image_is_enough
):
    service, port, _, above, part_from_grip = taught
    service.rig.simulation.move("clamp", *place)
    wanted = service.rig.simulation.base_from_part("clamp") @ part_from_grip
    with Robot(port, maker) as robot:
        robot.do(f"format {maker}")
        status, count, *_ = robot.ask("locate", above)
        if status == Status.UNSURE and not one_image_is_enough:  # as the manual says to
            aside = Pose.looking_at(SPOT + np.array([-0.04, -0.04, 0.18]), SPOT) @ Pose.looking_at(OVER, SPOT).inverse()
            status, count, *_ = robot.ask("look", aside @ above)
        assert (status, count) == (Status.DONE, 1)
        assert robot.text("name") == "clamp"
        for request in ("grasp", "mark top"):
            grip = robot.do(request)[1]
            assert gap(grip, wanted) < 3e-4
            assert np.degrees((grip.inverse() @ wanted).angle) < 0.5
        assert robot.ask("part 2")[:2] == [0, 1]
        assert robot.ask("grasp")[0] == -1  # not the grasp of the part before


def test_the_manuals_python_example_gets_a_grasp(taught):
    service, port, _, above, part_from_grip = taught
    example, ur = {}, pose_format("ur")
    (block,) = (text for language, text in blocks(ROOT / "docs" / "my-own-robot.md") if language == "py")
    exec(block, example)
    grip = ur.to_pose(example["grasp_pose"](ur.from_pose(above), port))
    assert gap(grip, service.rig.simulation.base_from_part("clamp") @ part_from_grip) < 3e-4


def test_no_request_replaces_a_file_or_leaves_the_parts_folder(taught):
    _, port, folder, above, _ = taught
    before = {path: path.read_bytes() for path in (folder / "calibration.yaml", folder / "parts" / "clamp.npz")}
    with Robot(port) as robot:
        robot.do("format ur")
        robot.do("locate", above)
        for request, pose in (("teach top", above), ("table", above), ("calibrate", None), ("scan clamp", None)):
            assert robot.ask(request, pose)[0] == -2
            assert "--overwrite" in robot.text("why")
        assert robot.ask("scan ../clamp")[0] == -1
    assert {path: path.read_bytes() for path in before} == before
    assert list(Model.load(folder / "parts" / "clamp.npz").marks) == ["top"]


def test_a_failed_look_leaves_no_pose_to_act_on(taught):
    service, port, _, above, _ = taught
    with Robot(port) as robot, ExitStack() as after:
        robot.do("format ur")
        robot.do("locate", above)
        service.rig.simulation.inject("dark")
        after.callback(service.rig.simulation.clear, "dark")
        assert robot.ask("look", above) == [-3] + [0] * 8
        assert robot.ask("grasp")[0] == -1
        assert robot.ask("part 1")[0] == 0


def test_the_recordings_replay(taught):
    recordings = [
        min(taught[2].glob(f"recordings/{job}-*.mcap"), key=lambda p: p.stat().st_mtime)
        for job in ("calibrate", "locate")
    ]
    assert [run(["replay", str(path)]) for path in recordings] == [0, 0]


def test_a_fixed_camera_is_calibrated_by_a_board_on_the_flange_and_then_needs_no_pose(tmp_path):
    settings = own_robot(mount="fixed", position_mm=[260, 40, 230], field_of_view_deg=45)
    base_from_camera = Pose.looking_at((0.26, 0.04, 0.23), SPOT)
    library = {tmp_path / "clamp.npz": (model := drawn("clamp"))}
    with served(settings, tmp_path, library) as (service, port), Robot(port, "fanuc") as robot:
        robot.do("format fanuc")
        robot.do("calibrate")
        for camera in synthetic.cameras(10, distance=0.2):
            camera_from_board = camera.inverse() @ synthetic.BASE_FROM_BOARD
            robot.do("view", base_from_camera @ camera_from_board @ Pose.from_rotvec((np.pi, 0, 0)))
        robot.do("finish")
        assert abs(robot.do("table")[1].translation[2]) < 3e-4
        assert gap(robot.do("locate")[1], service.rig.simulation.base_from_part("clamp") @ model.base_from_part) < 3e-4

        (feed,) = service.rig.feeds
        feed.calibration = replace(feed.calibration, mount="table")
        assert robot.ask("grasp")[0] == -2
        assert "not the robot's base" in robot.text("why")


@contextmanager
def gripper_served(folder, **sections):
    """The service of a calibrated UR with a gripper and a clamp, its robot, and a pose that looks at the clamp."""
    settings = own_robot(width=640, height=480, field_of_view_deg=65).changed(
        gripper={"driver": "robotiq-2f"}, simulation={"calibrated": True}, **sections
    )
    above = Pose.looking_at(np.add(SPOT, (0.05, 0.02, 0.26)), SPOT) @ settings.camera.rough_flange_from_camera.inverse()
    library = {folder / "clamp.npz": drawn("clamp")}
    with served(settings, folder, library) as (service, port), Robot(port) as robot:
        robot.do("format ur")
        yield service, robot, above


def offered(robot, hand):
    """The selected part's grasps, as poses of the tool centre point."""
    count = int(robot.ask("grasp")[1])
    return [robot.do(f"grasp {number}")[1] @ hand.flange_from_tcp for number in range(1, count + 1)]


def finger_room(hand, base_from_tcp, points):
    cores = [(base_from_tcp.apply(np.linspace(*one.ends, 30)), one.radius) for one in hand.fingers(hand.stroke)]
    return min(cdist(core, points).min() - radius for core, radius in cores)


def test_a_known_gripper_gets_grasps_without_marks_and_none_that_touch_a_neighbour(tmp_path):
    with gripper_served(tmp_path) as (service, robot, above):
        simulation, hand = service.rig.simulation, service.gripper

        def grasps(parts):
            """Of the part in the middle, as poses of the tool centre point."""
            assert robot.do("locate", above)[0] == parts
            nearest = min(range(1, parts + 1), key=lambda n: gap(robot.do(f"part {n}")[1], Pose.from_translation(SPOT)))
            robot.do(f"part {nearest}")
            return offered(robot, hand)

        def room(base_from_tcp, name):
            skin = simulation.base_from_part(name).apply(simulation.parts()[name].sample(2000)[0])
            return finger_room(hand, base_from_tcp, skin)

        best = grasps(1)[0]
        assert best.rotation[2, 2] == pytest.approx(-1, abs=0.01)
        assert np.linalg.norm(best.translation - SPOT) < 0.025
        assert room(best, "clamp") > 0
        x, y, _ = min(best.apply(np.outer((-1, 1), (hand.stroke / 2 + 0.015, 0, 0))), key=lambda side: side[1])
        neighbour = simulation.place("clamp", x, y)
        assert room(best, neighbour) < 0
        assert all(room(one, neighbour) > 0 for one in grasps(2))
        simulation.remove(neighbour)
        unknown = simulation.place("cylinder", x, y)
        assert room(best, unknown) < 0
        assert all(room(one, unknown) > 0 for one in grasps(1))


def test_a_named_bin_gives_grasps_at_its_floors_height_and_none_that_touch_it_or_what_stands_beside_it(tmp_path):
    tray = {"centre_mm": [180, 0], "size_mm": [130, 150], "rim_mm": 25, "floor_mm": 10}
    with gripper_served(tmp_path, places={"bin": tray}) as (service, robot, above):
        simulation, hand = service.rig.simulation, service.gripper

        def grasps(y, z):
            """Of the clamp, laid there. Each keeps clear of all else that is truly on the table."""
            simulation.move("clamp", pose=(pose := Pose.from_translation((0.18, y, z))))
            count, seen = robot.do("locate", Pose.from_translation((0, y, 0)) @ above)
            assert count == 1
            assert gap(seen, pose @ service.models[0].base_from_part) < 0.001
            others = [body for body in simulation.world().bodies if body.name != "clamp"]
            skin = np.vstack([body.base_from_part.apply(body.mesh.sample(2000)[0]) for body in others])
            found = offered(robot, hand)
            assert all(finger_room(hand, one, skin) > 0 for one in found)
            return found

        assert grasps(0.112, 0)  # beside the bin
        assert grasps(0.045, 0.01)  # inside, close to that wall
        simulation.place(extrude([(0, 0), (60, 0), (60, 25), (0, 25)], top=40).standing(), 0.18, 0.097)
        grasps(0.045, 0.01)


def test_the_example_cells_simulated_camera_sits_on_the_flange(tmp_path):
    settings, library = Settings.simulated("none", part="clamp"), {tmp_path / "clamp.npz": drawn("clamp")}
    with served(settings, tmp_path, library) as (_, port), Robot(port) as robot:
        robot.do("format ur")
        assert robot.ask("locate 0 0 0.25 3.14 0 0")[:2] == [1, 1]
