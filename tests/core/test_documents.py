from dataclasses import dataclass
from typing import Literal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from cell.core.documents import parse_number, read_document, read_yaml
from cell.core.errors import InputError


@dataclass
class Limits:
    speed: float


class Arm(BaseModel):
    kind: Literal["mycobot", "sim"]
    serial: str
    limits: Limits | None = None


class Cell(BaseModel):
    table_z: float = 0.0
    arm: Arm
    spot: list[float] = []
    marks: dict[str, Limits] = {}


CLEAN = """\
table_z: 0.012
arm:
  kind: mycobot
  serial: 0042
  limits:
    speed: 2.5e-1
spot: [0.2, -0.05, 1]
marks:
  Grasp: {speed: 1}
"""
EXPECTED = Cell(
    table_z=0.012,
    arm=Arm(kind="mycobot", serial="0042", limits=Limits(0.25)),
    spot=[0.2, -0.05, 1],
    marks={"Grasp": Limits(1)},
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "cell.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_document(tmp_path / "cell.yaml", Cell)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("  ", "\t").replace(": ", ":\t"),
        CLEAN.replace("  serial", "\tserial"),
        CLEAN.upper().replace("GRASP", "Grasp"),
        "Cell 3, by the window\n\n" + CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(".", ","),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("serial", "seriel"), r"cell.yaml: arm.seriel .* Did you mean serial\? .*kind, serial, limits"),
        (CLEAN.replace("    speed", "    sped"), "arm.limits.sped is not a known key"),
        (CLEAN + "Table_Z: 1\n", "line 10: Table_Z is given twice"),
        (CLEAN.replace("0.012", ".nan"), "line 1: table_z is .nan"),
        (CLEAN.replace("0.012", "1e999"), "finite"),
        (CLEAN.replace("0.012", '"NaN"'), "finite"),
        (CLEAN.replace("0.012", "1,250"), "could be 1250 or 1.250"),
        (CLEAN.replace("mycobot", "ur5"), "arm.kind is 'ur5'.*'mycobot' or 'sim'"),
        (CLEAN.replace("table_z: ", "table_z = "), "line 2"),
        (CLEAN.replace("table_z: ", "table_z "), "line 2"),
        ("table_z: 0", "arm is missing"),
        ("", "no `key: value`"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("arm: &loop [*loop]", "limit"),
        ("arm: " + "[" * 700, "limit"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)), "limit"),
        ("#" * (2 << 20), "limit"),
        ("spot: [" + "1," * 200_000 + "]", "has over .* values"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_tag_runs_no_code(tmp_path):
    (tmp_path / "cell.yaml").write_text(f"arm: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    read_yaml(tmp_path / "cell.yaml")
    assert not (tmp_path / "made").exists()


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63)))
def test_numbers_come_back_exactly(tmp_path_factory, numbers):
    path = tmp_path_factory.getbasetemp() / "numbers.yaml"
    path.write_text(yaml.safe_dump({"numbers": numbers}, default_flow_style=None))
    assert read_yaml(path) == {"numbers": numbers}
    assert all(parse_number(repr(float(number)).replace(".", ",")) == float(number) for number in numbers)


@given(st.text("ab:-[]{},;.01 \n\t&*!'\"#?|%", max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text("arm:" + text)
    with pytest.raises(InputError):
        read_document(path, Cell)
