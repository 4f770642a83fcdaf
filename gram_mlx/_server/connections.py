"""An HTTP server whose idle connections cannot use up the process's file descriptors."""

import resource
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

#: A connection is closed once its client has kept it waiting for this many seconds.
PATIENCE = 10.0
_DESCRIPTORS = 4096


def server_for(app: Any) -> uvicorn.Server:
    """Connections get a quarter of the descriptors. A Mac gives a process only 256 unasked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    descriptors = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
    if 0 <= soft < descriptors:
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, hard))
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        backlog=descriptors // 8,  # This many are accepted at a time, before any can be closed.
        log_level="warning",
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)


class _Connection(H11Protocol):
    """uvicorn by itself closes a connection only when it is idle after a response."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._heard = self.loop.time()
        self._timer = self.loop.call_later(PATIENCE, self._close_if_silent)
        if len(self.connections) > 2 * self.config.backlog:
            idle = (c for c in self.connections if isinstance(c, _Connection) and c._is_idle())
            min(idle, key=lambda each: each._heard).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._heard = self.loop.time()
        super().data_received(data)

    def _is_idle(self) -> bool:
        """Whether it waits for its client to send something."""
        if self.transport.is_closing() or self.flow.read_paused:
            return False
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body

    def _close_if_silent(self) -> None:
        if not self._is_idle():
            self._heard = self.loop.time()
        if self.loop.time() - self._heard >= PATIENCE:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(PATIENCE / 4, self._close_if_silent)
