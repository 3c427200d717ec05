import numpy as np
import pytest

from cell.core.errors import InputError
from cell.core.files import atomic_write, load_archive, save_archive


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "kept").write_bytes(b"old")

    def fail():
        with atomic_write(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("kind", "version", "cause"), [("other", 2, "holds a thing"), ("thing", 1, "Upgrade")])
def test_an_archive_of_another_kind_or_a_newer_format_is_named(tmp_path, kind, version, cause):
    save_archive(tmp_path / "a.npz", "thing", 2, {})
    with pytest.raises(InputError, match=cause):
        load_archive(tmp_path / "a.npz", kind, version)


def test_pickled_objects_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", kind="thing", format_version=1, payload=np.array([{}], object))
    with pytest.raises(InputError, match="damaged"):
        load_archive(tmp_path / "a.npz", "thing", 1)
