"""`cbir serve`."""

import io
import sys
from typing import Annotated

import typer

import cbir
from cbir.cli import options
from cbir.cli.terminal import print_json, say
from cbir.core.arguments import require_count
from cbir.core.errors import CbirError, UsageError, missing_extra
from cbir.core.units import counted

commands = typer.Typer()

_WHITE_ON_BLACK, _PLAIN = "\x1b[97;40m", "\x1b[0m"  # in a light theme the code would otherwise be a negative


@commands.command("serve", epilog="Example: cbir serve --port 8080")
def serve_command(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Listen here.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 picks a free one.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(envvar="CBIR_TOKEN", metavar="TEXT", help="Require this token. [default: a random one]"),
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Let every user of this machine in. Only on loopback.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also answer to this host name. Repeatable.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Let this site's pages call the API. Repeatable.")
    ] = None,
    writable: Annotated[
        bool, typer.Option("--writable", help="Take PUT and DELETE for items. It creates the index if need be.")
    ] = False,
    saliency: options.OwnSaliency = None,
    folder: options.IndexFolder = None,
    as_json: options.Json = False,
) -> None:
    """Search the index from a web page, or over HTTP."""
    require_count("port", port, 0, 65535)
    if token and no_token:
        raise UsageError("--no-token contradicts --token and $CBIR_TOKEN: give only one")
    if writable and no_token:
        raise UsageError("--writable needs the token, or any program here could delete items: leave out --no-token")
    try:
        from cbir.store.folder import locate
        from cbir.web.server import serve
    except ModuleNotFoundError:
        raise CbirError(missing_extra("web", "cbir serve")) from None
    index = cbir.Index.create(locate(folder), exist_ok=True) if writable else cbir.Index.open(folder)
    index = options.trusting(index, saliency)

    def announce(url: str, is_on_network: bool) -> None:
        if as_json:
            print_json({"url": url})
            return
        say(f"Serving {counted(len(index), 'picture')} at {url} (Ctrl-C stops it)")
        if is_on_network:
            say("To search from a phone on the same network, scan this:")
            _print_qr_code(url)
        elif not allow_host:
            say("To search from a phone, add --host 0.0.0.0.")
        sys.stdout.flush()

    serve(index, host, port, allow_host or (), token, no_token, allow_origin or (), writable, announce)


def _print_qr_code(url: str) -> None:
    import segno

    segno.make_qr(url).terminal(drawing := io.StringIO(), border=2, compact=True)
    for line in drawing.getvalue().splitlines():
        print(f"{_WHITE_ON_BLACK}{line}{_PLAIN}" if sys.stdout.isatty() else line)
