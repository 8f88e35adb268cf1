"""A WebSocket in front of a service."""

import asyncio
import contextlib
import hmac
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from palme_encoders.errors import InputError
from palme_envs.errors import TaskError
from palme_policies.serving.service import Conversation, Service
from palme_policies.serving.wire import MAX_MESSAGE_BYTES, key_header, pack, unpack

_log = logging.getLogger(__name__)
_MAX_ERROR_CHARACTERS = 500


@dataclass(frozen=True)
class Door:
    """Where the server listens, and whom it lets in."""

    host: str = "127.0.0.1"
    port: int = 8000  # 0 takes any free one
    api_key: str | None = field(default=None, repr=False)
    max_connections: int = 32

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16 or self.max_connections < 1:
            raise InputError("The port is from 0 to 65535, and at least one connection must be allowed.")
        if self.api_key:
            key_header(self.api_key)
        elif not self._is_loopback():
            raise InputError(
                f"Other machines can reach {self.host!r}, so it needs an API key. Set PALME_API_KEY."
            )

    def _is_loopback(self) -> bool:
        try:
            return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets the client in."""
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        if self.api_key:
            given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
            if not hmac.compare_digest(given, key_header(self.api_key).encode()):
                return connection.respond(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong.\n")
        elif "Origin" in request.headers:  # any page in the user's browser can reach loopback
            return connection.respond(HTTPStatus.FORBIDDEN, "A client that sends Origin needs an API key.\n")
        if len(connection.server.connections) >= self.max_connections:
            full = f"The server takes {self.max_connections} connections at a time.\n"
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, full)
        return None


def _reply(conversation: Conversation, message: bytes | str) -> bytes | str:
    """The protocol's errors are text frames."""
    try:
        return pack(conversation.reply(unpack(message)))
    except (InputError, TaskError) as error:
        return str(error)[:_MAX_ERROR_CHARACTERS]
    except Exception:
        _log.exception("A request failed.")
        return "The agent failed, and the server's log says why. Send reset, or connect again."


@contextlib.asynccontextmanager
async def listening(service: Service, door: Door) -> AsyncIterator[str]:
    """Serves while it is open, and gives its URL."""
    # A thread for each connection, so that a slow request holds up no other.
    threads, loop = ThreadPoolExecutor(door.max_connections), asyncio.get_running_loop()

    async def converse(connection: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            conversation = await loop.run_in_executor(threads, Conversation, service)
            await connection.send(pack(service.metadata))
            async for message in connection:
                await connection.send(await loop.run_in_executor(threads, _reply, conversation, message))

    host = "127.0.0.1" if door.host == "localhost" else door.host
    try:
        listener = socket.create_server(
            (host, door.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {door.host}, port {door.port}: {error.strerror}.") from None
    with threads:
        async with serve(
            converse,
            sock=listener,
            process_request=door.answer,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=1,
            server_header=None,
        ):
            address, port, *_ = listener.getsockname()
            yield f"ws://{f'[{address}]' if ':' in address else address}:{port}"
