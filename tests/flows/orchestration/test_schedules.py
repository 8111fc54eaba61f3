"""Prefect judges a cron line, before anything starts."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]  # where Prefect is imported anyway


@pytest.mark.parametrize("command", ["serve", "check"])
@pytest.mark.parametrize("cron", ["0 25 * * *", "0 2 LW * *", "0 0 30 2 *", "R * * * *", "@often", ""])
def test_a_line_that_prefect_cannot_follow_is_refused(command, cron, cli, tmp_path):
    (tmp_path / "a.yaml").write_text(f'steps: [phantom]\nschedule: {{cron: "{cron}"}}')
    status, printed = cli(command, "a.yaml")
    assert status == 2
    assert "Prefect cannot follow this schedule" in printed
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("cron", ["0 2 * * *", "*/5 6-18 * * mon-fri", "0 0 29 2 *", "@daily"])
def test_a_usual_line_is_taken(cron, cli, tmp_path):
    (tmp_path / "a.yaml").write_text(f'steps: [phantom]\nschedule: {{cron: "{cron}", timezone: Europe/Oslo}}')
    assert cli("check", "a.yaml")[0] == 0
