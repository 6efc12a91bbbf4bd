"""An ASGI application on a real loopback port."""

import socket
from contextlib import contextmanager
from threading import Thread

import uvicorn


@contextmanager
def served(app):
    """Yield the server's URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
