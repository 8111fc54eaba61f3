"""The server that `serve` starts: private, on loopback, and with the reports beside its UI."""

import os
import re
import stat

import pytest

import beads
import tomoloom
from commands import command
from scan_files import parallel_counts, write_tiffs
from serving import addresses, fetch, statuses, wait_for
from tomoloom_flows.orchestration.server import environment_for

real_server = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]


def test_the_password_is_made_once_and_only_its_owner_can_read_it(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_HOME")
    environment, how_to_log_in = environment_for(4200, tmp_path / "home")
    file = tmp_path / "home/private/password"
    assert str(file) in how_to_log_in
    assert environment["PREFECT_SERVER_API_AUTH_STRING"] == file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert environment_for(4200, tmp_path / "home")[0] == environment
    assert environment_for(4200, tmp_path / "other")[0]["PREFECT_API_AUTH_STRING"] not in file.read_text()


def test_a_password_is_not_kept_where_others_can_read_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    (tmp_path / "private").mkdir()
    (tmp_path / "private").chmod(0o755)
    with pytest.raises(tomoloom.InputError, match="other users can read"):
        environment_for(4200, tmp_path / "unused")


def test_a_password_of_the_user_s_own_is_used_and_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "lab:chosen")
    environment, how_to_log_in = environment_for(4200, tmp_path)
    assert environment["PREFECT_API_AUTH_STRING"] == "lab:chosen"
    assert "chosen" not in how_to_log_in


@pytest.fixture(scope="module")
def report(server):
    """The link that the UI shows, once a folder of TIFFs has been reconstructed."""
    folder = server.out.parent / "in"
    write_tiffs(folder / ".copying", "view_{}.tif", parallel_counts())
    (folder / ".copying").rename(folder / "<b>part {1} & $HOME")
    wait_for(lambda: {"done", "error"} & set(statuses(server.out).values()), 300)
    assert statuses(server.out) == {"<b>part {1} & $HOME": "done"}
    query = {"flow_runs": {"name": {"like_": "<b>part"}}, "artifacts": {"type": {"any_": ["markdown"]}}}
    (artifact,) = server.ask("artifacts/filter", query)
    return re.search(r"\]\((.*?)\)", artifact["data"])[1]


class TestRunning:
    pytestmark = real_server

    def test_the_result_is_right_and_its_name_stays_text(self, server, report):
        beads.check(tomoloom.open_result(server.out / "stacks/b_part_1_HOME").image)
        assert "<b>part" not in (server.out / "index.html").read_text("utf-8")

    def test_no_socket_leaves_loopback(self, server, report):
        sockets = [link for child in server.process.children(recursive=True) for link in child.net_connections()]
        assert {end.ip for link in sockets for end in (link.laddr, link.raddr) if end} == {"127.0.0.1"}
        assert addresses(server.trace) == ({"127.0.0.1"} if server.tracer else set())

    @pytest.mark.parametrize("login", [None, "tomoloom:guessed"])
    def test_a_request_without_the_password_gets_401(self, login, server, report):
        site = server.api.removesuffix("/api")
        assert fetch(f"{server.api}/flow_runs/filter", login, {})[0] == 401
        assert fetch(site + report, login)[0] == 401
        assert fetch(f"{site}/results/index.csv", login)[0] == 401

    def test_the_link_to_the_report_names_no_host_so_a_tunnel_serves_it(self, server, report):
        assert report == "/results/stacks/b_part_1_HOME/report.html"
        status, page = fetch(server.api.removesuffix("/api") + report, server.login)
        assert status == 200
        assert page == (server.out / "stacks/b_part_1_HOME/report.html").read_bytes()

    @pytest.mark.parametrize("path", [".tomoloom/prefect/private/password", "stacks/../../stacks.yaml"])
    def test_only_the_pages_are_served(self, path, server):
        assert fetch(f"{server.api.removesuffix('/api')}/results/{path}", server.login)[0] == 404

    def test_the_password_is_in_no_log_and_on_no_command_line(self, server, report):
        password = server.login.partition(":")[2]
        assert password not in server.log.read_text() + (server.out / ".tomoloom/prefect.log").read_text()
        assert password not in " ".join(word for child in server.process.children() for word in child.cmdline())

    def test_a_client_without_the_password_is_told_what_to_set(self, server, tmp_path):
        (tmp_path / "a.yaml").write_text("steps: [{phantom: {size: 8, count: 0, inclusions: 0}}]")
        os.environ.pop("PREFECT_API_AUTH_STRING", None)
        done = command("run", tmp_path / "a.yaml", "--out", tmp_path / "out", PREFECT_API_URL=server.api)
        assert done.returncode == 2
        assert "set PREFECT_API_AUTH_STRING" in done.stderr

    def test_a_second_service_in_one_folder_is_refused(self, server):
        done = command("serve", server.out.with_name("stacks.yaml"), "--out", server.out)
        assert done.returncode == 2
        assert "another `tomoloom serve`" in done.stderr
