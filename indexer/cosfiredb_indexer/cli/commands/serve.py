"""cosfiredb serve"""

import gc
import os
import secrets
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path

import click

from cosfiredb.errors import InputError, require
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.originals import images_option
from cosfiredb_indexer.cli.output import say

_TOKEN_VARIABLE = "COSFIREDB_TOKEN"
_PORT = 8000


@click.command("serve")
@databases_argument
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Any but loopback needs a token, or --public.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=_PORT,
    show_default=True,
    metavar="N",
    help="0 picks a free one.",
)
@click.option("--writable", is_flag=True, help="Let those who have the token store labels.")
@click.option("--public", is_flag=True, help="Let anyone who can reach the server read.")
@click.option(
    "--token-file",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help=f"The token's file, made if it is missing. Or set {_TOKEN_VARIABLE}.",
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="A name under which a proxy on this machine offers the service.",
)
@click.option("--hide", multiple=True, metavar="COLUMN", help="A catalogue column to keep back.")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    help="Change a limit, such as k=1000 or requests=16. /v1/info lists them.",
)
@images_option
@click.option("--cutouts/--no-cutouts", default=True, help="Give FITS cutouts of the images.")
@click.option("--log-requests", is_flag=True, help="Log a line for each request.")
def command(
    db: Databases,
    host: str,
    port: int,
    writable: bool,
    public: bool,
    token_file: Path | None,
    hosts: tuple[str, ...],
    hide: tuple[str, ...],
    limits: tuple[str, ...],
    images: tuple[Path, ...],
    cutouts: bool,
    log_requests: bool,
) -> None:
    """Serve a database over HTTP: a web page, a JSON API and IVOA Simple Cone Search.

    \b
    Examples:
      cosfiredb serve lotss.db                 # for this machine, read-only
      cosfiredb serve lotss.db --writable      # score anomalies in the page
      cosfiredb serve lotss.db --host 0.0.0.0 --token-file lotss.token

    If you give a token, reading needs it too, unless you add --public. A database that other
    local users cannot read gets a token by itself.
    """
    for module in ("uvicorn", "httptools"):
        require(module, extra="serve")
    from cosfiredb.opening import exists, folders
    from cosfiredb_indexer.service import Limits, create_app, privacy
    from cosfiredb_indexer.service.access import is_loopback
    from cosfiredb_indexer.service.server import make_server

    has_token = bool(token_file or os.environ.get(_TOKEN_VARIABLE))
    if (hosts or not is_loopback(host)) and not (has_token or public):
        raise click.UsageError(
            "Other machines could read the database. Give a token with --token-file FILE or "
            f"{_TOKEN_VARIABLE}, or add --public."
        )
    if writable:
        db.only("--writable")
    is_closed = not (has_token or public) and bool(
        db.scheduler or any(exists(own) and privacy.is_private(own) for own in folders(db.paths))
    )
    is_private = has_token or is_closed
    jupyter = _jupyter_address()
    if (writable or is_closed or jupyter) and not has_token:
        token_file = Path(click.get_app_dir("cosfiredb"), "token")
    token = _read_token(token_file) if token_file else os.environ.get(_TOKEN_VARIABLE) or None
    app = create_app(
        db.paths,
        scheduler=db.scheduler,
        token=token,
        public=True if public else False if is_private else None,
        writable=writable,
        hosts=hosts if is_loopback(host) else "*",  # Then a name gives no one more than they have.
        hide=hide,
        images=images,
        cutouts=cutouts,
        limits=Limits(**_changed_limits(limits, list(vars(Limits())))),
    )

    with _listen(host, port) as listener:
        shown = socket.gethostname() if host in ("", "0.0.0.0", "::") else host
        port = listener.getsockname()[1]
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
        readers = "anyone" if public else "those with the token" if is_private else "this machine"
        say(f"Serving {db} to {readers}{'' if writable else ', read-only'}, at {url}")
        if token:
            why = "Not every local user may read this database. " if is_closed else ""
            say(f"{why}The token is in {token_file or _TOKEN_VARIABLE}.")
        # A log file gets nothing that lets its reader in.
        may_invite = token and (sys.stderr.isatty() or (is_closed and not _logs_to_shared_file()))
        if may_invite:
            link = f"{url}#in={app.state.access.invite()}"
            say(f"Or sign in with this link, which works once: {link}")
        if jupyter:
            code = f"#in={app.state.access.invite()}" if may_invite else ""
            say(f"Through jupyter-server-proxy, the page is at {jupyter}proxy/{port}/{code}")
        gc.freeze()  # or each full collection walks all that is imported, and stalls every request
        with suppress(KeyboardInterrupt):
            make_server(app, log_requests=log_requests).run([listener])


def free_port() -> int:
    """Return the usual port or, if that is taken, 0."""
    with suppress(OSError), socket.create_server(("127.0.0.1", _PORT)):
        return _PORT
    return 0


def _jupyter_address() -> str | None:
    """Inside Jupyter, return its address. Requests come under the hub's name, so need a token."""
    names = ("JUPYTERHUB_PUBLIC_URL", "JUPYTERHUB_SERVICE_PREFIX", "JUPYTER_SERVER_URL")
    return next((f"{os.environ[name].rstrip('/')}/" for name in names if os.getenv(name)), None)


def _logs_to_shared_file() -> bool:
    mode = os.fstat(2).st_mode
    return stat.S_ISREG(mode) and bool(mode & (stat.S_IRGRP | stat.S_IROTH))


def _changed_limits(settings: tuple[str, ...], names: list[str]) -> dict[str, int]:
    changed = {}
    for setting in settings:
        name, _, number = setting.replace("-", "_").partition("=")
        if name not in names or not number.isdecimal() or not int(number):
            raise click.UsageError(
                f"--limit {setting} is not NAME=N with N above 0. The names: {', '.join(names)}."
            )
        changed[name] = int(number)
    return changed


def _read_token(path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
        ):
            file.write(secrets.token_urlsafe(32) + "\n")
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InputError(
            f"Cannot use the token file {path}: {error.strerror}. Name another with --token-file."
        ) from error


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host."
        ) from error
