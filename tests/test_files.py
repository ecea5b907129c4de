import os

import pytest

from poisonlp import InputError
from poisonlp.files import atomic_write
from tests.log_samples import random_log, solved

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def write(path, inputs=()):
    with atomic_write(path, inputs) as draft:
        draft.write_text("new")


@posix
def test_a_link_is_followed_and_the_mode_is_kept(tmp_path):
    (tmp_path / "store").mkdir()
    target, link = tmp_path / "store" / "blob", tmp_path / "out.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    with pytest.raises(InputError, match="this is an input"):
        write(link, [target])


@posix
def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="not a regular file"):
        write(tmp_path / "loop")


@pytest.mark.parametrize("named", ["log.csv", "target.csv", "weights.csv"])
def test_a_file_that_the_problem_names_is_safe_when_an_option_replaces_it(tmp_path, named):
    (tmp_path / named).write_text("precious")
    problem = tmp_path / "p.toml"
    problem.write_text('data = "log.csv"\ntarget = "target.csv"\nweights = "weights.csv"')
    case, result = solved(problem, data=random_log(), weights="1,1")
    with pytest.raises(InputError, match="this is an input"):
        case.log.write(result, tmp_path / named)
    assert (tmp_path / named).read_text() == "precious"
