"""The Prefect server that `tomoloom serve` starts: on loopback, with a password, and with the results beside its UI."""

import asyncio
import os
import re
import secrets
import socket
from base64 import b64encode
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tomoloom import InputError
from tomoloom.base.files import write_atomically
from tomoloom_flows.startup import importing

HOST = "127.0.0.1"
RESULTS_ROUTE = "/results"
_USUAL_PORT = 4200
_LOGIN_VARIABLES = ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING")
# Nothing else is served: the output folder also holds the server's secrets, and may hold the scans.
_PAGES = re.compile(r"(index(-\d+)?\.(html|csv))|([\w-][^/]*/)+(report\.html|slice\.png|[\w-]+\.csv)")
_SHUTDOWN_S = 3  # a plain choice


def free_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"port {wanted} is taken: choose another --port, or set PREFECT_API_URL to use a server there")


def environment_for(port: int, usual_home: Path) -> tuple[dict[str, str], str]:
    """That of the server and its clients, and a line that says how to log in."""
    home = Path(os.environ.get("PREFECT_HOME") or usual_home).expanduser().absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home == usual_home:  # an earlier version left it open, and its database has the scans' names and pictures
        with suppress(PermissionError):  # as on some shares
            home.chmod(0o700)
    variable = next((name for name in _LOGIN_VARIABLES if os.environ.get(name)), None)
    login = os.environ[variable] if variable else _stored_login(home / "private" / "password")
    url = f"http://{HOST}:{port}"
    environment = {
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),  # by default, it writes into its own package
        **os.environ,
        **dict.fromkeys(_LOGIN_VARIABLES, login),
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_SERVER_UI_API_URL": "/api",  # so that the UI also works through a tunnel
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
    }
    return environment, f"Its password is in {variable or home / 'private' / 'password'}"


def _stored_login(path: Path) -> str:
    """As USER:PASSWORD. Windows ignores a file's mode, but Python gives a folder of mode 700 to its owner alone."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if os.name == "posix" and path.parent.stat().st_mode & 0o077:
        advice = "run `chmod 700` on it, or set PREFECT_HOME to a local folder"
        raise InputError(f"other users can read {path.parent}, which is to hold Prefect's password: {advice}")
    if not path.exists() or not path.read_bytes().strip():
        write_atomically(path, f"tomoloom:{secrets.token_urlsafe()}\n", durably=True)
        path.chmod(0o600)
    return path.read_text("utf-8-sig").strip()


def run_server(port: int, out: Path, usual_home: Path) -> None:
    with importing():
        import uvicorn
        from prefect.server.api.server import create_app
        from starlette.routing import Mount

        home = Path(os.environ["PREFECT_HOME"])
        if home == usual_home:  # any other may be in use for more than us
            _make_database(home)
        app = create_app(final=True)
    app.router.routes.insert(0, Mount(RESULTS_ROUTE, _results_app(out, os.environ[_LOGIN_VARIABLES[0]])))
    uvicorn.run(app, host=HOST, port=port, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_S)


def _make_database(home: Path) -> None:
    """One that a killed server left half made would never open."""
    from prefect.server.database import provide_database_interface

    unfinished = home / "making-the-database"
    if (home / "prefect.db").exists() and not unfinished.exists():
        return
    unfinished.touch()
    for path in home.glob("prefect.db*"):
        path.unlink()
    asyncio.run(provide_database_interface().create_db())
    unfinished.unlink()


def _results_app(out: Path, login: str) -> Any:
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.staticfiles import StaticFiles

    files = StaticFiles(directory=out)
    expected = b"Basic " + b64encode(login.encode())

    async def results(scope: Any, receive: Any, send: Any) -> None:
        given = Request(scope).headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, expected):
            answer: Any = Response(
                status_code=HTTPStatus.UNAUTHORIZED, headers={"WWW-Authenticate": 'Basic realm="tomoloom"'}
            )
        elif _PAGES.fullmatch(Path(files.get_path(scope)).as_posix()):
            answer = files
        else:
            answer = Response(status_code=HTTPStatus.NOT_FOUND)
        await answer(scope, receive, send)

    return results
