"""Label, correct and question a model on a page, and answer programs in JSON."""

import argparse
import logging
import os
import secrets
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress

from gram_mlx._cli import opening
from gram_mlx._cli.output import note


def run(args: argparse.Namespace) -> int:
    from gram_mlx._system.extras import require

    require("uvicorn", "serve")
    require("fastapi", "serve")

    from gram_mlx._server.app import create_app
    from gram_mlx._server.connections import server_for
    from gram_mlx._server.pool import Pool
    from gram_mlx._server.served import ServedModel
    from gram_mlx._server.service import Service

    own_token = os.environ.get("GRAM_MLX_TOKEN", "").strip()
    token = own_token or secrets.token_urlsafe(24)
    if not (token.isascii() and token.isprintable()):
        raise ValueError("GRAM_MLX_TOKEN goes into an HTTP header, so it must be plain ASCII.")
    given = opening.settings(args) | opening.backend(args)
    given |= {"encoder": args.encoder, "cache": args.cache}
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(args.host, args.port))
        # The library remarks on how each call's examples were read, which would fill the terminal.
        # Only what it says of the pool's files is of use.
        log = logging.getLogger("gram_mlx")
        level = log.level
        log.setLevel(logging.WARNING)
        model = stack.enter_context(closing(ServedModel(args.model, **given)))
        log.setLevel(level)
        pool = Pool(model, opening.inputs(args))
        log.setLevel(logging.WARNING)
        stack.enter_context(pool.encoding())
        app = create_app(Service(model, pool), token, [args.host, *args.allow_host])
        with suppress(KeyboardInterrupt):
            for number in (signal.SIGTERM, signal.SIGHUP):  # These too save the model first.
                signal.signal(number, signal.default_int_handler)
            note(f"Serving {args.model}. Open this address, and stop with Ctrl-C:")
            # A token that the user chose outlives this run, so it stays out of the logs.
            print(f"{_address(listener)}/{'' if own_token else f'#token={token}'}", flush=True)
            # A thread that holds the GIL keeps it for 5 ms by default: longer than a prediction.
            sys.setswitchinterval(0.0005)
            server_for(app).run([listener])
    note(f"Stopped. {model.saved_as} holds every change." if model.has_changed else "Stopped.")
    return 0


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ValueError(
            f"Cannot listen on {host}, port {port}: {error}. "
            "Give another --port, or --port 0 for a free one."
        ) from error
    # Otherwise the body of each answer waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if not (host.startswith("127.") or host == "::1"):
        note("Other machines can reach it, and HTTP is not encrypted: put a TLS proxy in front.")
    host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"
