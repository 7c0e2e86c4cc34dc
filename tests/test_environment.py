import pytest

from tests.support import environment


def test_real_data_is_required_in_ci_only_where_there_is_some(monkeypatch, tmp_path):
    monkeypatch.setenv("CI", "true")
    monkeypatch.delenv("CONSORTIUM_TEST_DATA", raising=False)
    monkeypatch.setattr(environment, "ROOT", tmp_path / "project")
    with pytest.raises(pytest.skip.Exception):
        environment.real_data("tasks")
    (tmp_path / "shared" / "data").mkdir(parents=True)
    with pytest.raises(pytest.fail.Exception, match="CI must not skip"):
        environment.real_data("tasks")
