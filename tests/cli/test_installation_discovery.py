"""How a command finds its installation."""

from contextlib import ExitStack

import jwt
import pytest

from tests.support.commands import invoke_tidings
from tidings.devstack.data_dir import DataDir

TOKEN_ARGS = ("token", "--kind", "user", "--id", "7")


def build_secret(name):
    return name * 32


def find_signer(result):
    assert result.returncode == 0, result.stderr
    for name in "abc":
        try:
            jwt.decode(result.stdout.strip(), jwt.Key.load(build_secret(name), "HS256"), ["HS256"])
        except jwt.InvalidSignatureError:
            continue
        return name
    return None


@pytest.fixture
def lock_data_dir(tmp_path, monkeypatch):
    """Locks a data directory as `up` does, with the working directory `name`."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with ExitStack() as stack:

        def lock_data_dir(name):
            (tmp_path / name).mkdir()
            monkeypatch.chdir(tmp_path / name)
            data_dir = DataDir(tmp_path / f"data-{name}")
            stack.enter_context(data_dir.acquire_lock())
            data_dir.write_env(
                {"TIDINGS_JWT_SECRET": build_secret(name), "TIDINGS_API_KEY": f"key of '{name}'"}
            )
            return data_dir

        lock_data_dir.release_all = stack.close
        yield lock_data_dir


def test_only_running_up_is_found_from_any_directory(lock_data_dir):
    lock_data_dir("a")
    assert find_signer(invoke_tidings(*TOKEN_ARGS)) == "a"


def test_stopped_up_is_not_found(lock_data_dir):
    lock_data_dir("a")
    lock_data_dir.release_all()
    result = invoke_tidings(*TOKEN_ARGS)
    assert result.stderr == "Error: TIDINGS_JWT_SECRET must be set: no `tidings up` is running\n"


def test_working_directory_option_or_setting_selects_among_several(lock_data_dir, tmp_path):
    first, second = lock_data_dir("a"), lock_data_dir("b")
    assert find_signer(invoke_tidings(*TOKEN_ARGS, cwd=tmp_path / "b")) == "b"
    assert (
        find_signer(
            invoke_tidings(
                *TOKEN_ARGS, "--data-dir", first.path, env={"TIDINGS_JWT_SECRET": build_secret("c")}
            )
        )
        == "a"
    )
    assert find_signer(invoke_tidings(*TOKEN_ARGS, env={"TIDINGS_API_KEY": "key of 'b'"})) == "b"
    ambiguous_result = invoke_tidings(*TOKEN_ARGS)
    assert ambiguous_result.returncode == 1
    assert f"--data-dir: {first.path}, {second.path}" in ambiguous_result.stderr


def test_environment_of_another_installation_inherits_no_setting(lock_data_dir):
    lock_data_dir("a")
    assert find_signer(invoke_tidings(*TOKEN_ARGS, env={"TIDINGS_JWT_SECRET": build_secret("c")})) == "c"
    result = invoke_tidings(*TOKEN_ARGS, env={"TIDINGS_API_KEY": "another key"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "TIDINGS_JWT_SECRET must be set" in result.stderr
