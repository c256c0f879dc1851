"""Lets into the UI only those who know its secret address.

The secret is the start of every path. A cookie would also be sent to other accounts' servers on
this host, since browsers do not tell ports apart.
"""

import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# At any port, so that an ssh tunnel may end at another.
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_REFUSAL = "Open the whole address that `icuflow ui` printed, at 127.0.0.1 or localhost.\n"


@dataclass(frozen=True)
class Gate:
    app: ASGIApp
    secret: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def without_referrer(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Referrer-Policy"] = "same-origin"
            await send(message)

        if scope["type"] == "lifespan" or self._admits(scope):
            await self.app(scope, receive, without_referrer)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(_REFUSAL, 403)(scope, receive, send)

    def _admits(self, scope: Scope) -> bool:
        headers, start = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0]
        host = headers.get("host", "")
        return (
            secrets.compare_digest(start.encode(errors="replace"), self.secret.encode())
            and re.sub(r":\d+$", "", host) in _LOOPBACK
            and headers.get("origin", f"http://{host}") == f"http://{host}"
        )
