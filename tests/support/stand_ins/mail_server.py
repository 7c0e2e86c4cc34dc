"""A real SMTP server on loopback, which can refuse an address or fall silent."""

import asyncio
from contextlib import contextmanager

from aiosmtpd.controller import Controller

from tests.support.environment import free_port


class Postbox:
    def __init__(self, port):
        self.port, self.url = port, f"smtp://127.0.0.1:{port}"
        self.received, self.unknown, self.silent = [], set(), False

    async def handle_RCPT(self, server, session, envelope, address, options):
        while self.silent:
            await asyncio.sleep(0.05)
        if address in self.unknown:
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        return "250 OK"


@contextmanager
def mail_server():
    postbox = Postbox(free_port())
    controller = Controller(
        postbox, "127.0.0.1", postbox.port, server_hostname="localhost", ready_timeout=60
    )
    controller.start()
    try:
        yield postbox
    finally:
        controller.stop()
