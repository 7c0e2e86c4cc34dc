"""Machines with one device and no broker, which call the site as `consortium-worker start` does.

They share the processor with the site, so each request is written out by hand, on a connection of
its own: an HTTP client would take as much time as the server.
"""

import asyncio
import contextlib
import json
import random
import time
from dataclasses import dataclass, field

import httpx2

from consortium.spec.queue import CheckIn, Claim, Pace

HEARTBEAT = b'{"progress": {"phase": "training", "fraction": 0.1}}'


@dataclass
class Machine:
    token: str
    check_in: CheckIn
    attempt: int
    # When its run ends, in seconds from the start, and the files that it then sends.
    ending: tuple[float, dict[str, bytes]] | None = None
    freed_at: float | None = None
    wake: asyncio.Event = field(default_factory=asyncio.Event)


class Fleet:
    """`waits` has the seconds that each call took, by its route."""

    def __init__(self, port: int, machines: list[Machine], pace: Pace) -> None:
        self.port, self.machines, self.pace = port, machines, pace
        self.waits: dict[str, list[float]] = {}
        self._draw = random.Random(0)

    async def work(self, seconds: float) -> None:
        async with asyncio.TaskGroup() as group:
            endless = [
                group.create_task(duty(machine))
                for machine in self.machines
                for duty in (self._beat, self._check_in)
            ]
            await asyncio.gather(*map(self._finish, self.machines), asyncio.sleep(seconds))
            while any(machine.freed_at for machine in self.machines):
                await asyncio.sleep(0.1)
            for task in endless:
                task.cancel()

    async def _beat(self, machine: Machine) -> None:
        await asyncio.sleep(self._draw.uniform(0, self.pace.heartbeat_seconds))
        while True:
            if attempt := machine.attempt:
                await self._post(machine, f"attempts/{attempt}/heartbeat", HEARTBEAT, but=409)
            await asyncio.sleep(self.pace.heartbeat_seconds)

    async def _check_in(self, machine: Machine) -> None:
        word, pause = machine.check_in, self._draw.uniform(0, self.pace.seconds_to_check_in(None))
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(machine.wake.wait(), pause)
            machine.wake.clear()
            pace = Pace.model_validate_json(await self._post(machine, "check-in", word.to_bytes()))
            for offer in pace.offers or () if machine.freed_at else ():
                claim = Claim(machine=word.machine, process=word.process, device=offer.device)
                lease = await self._post(machine, f"runs/{offer.run}/claim", claim.to_bytes())
                machine.attempt, machine.freed_at = int(json.loads(lease)["attempt"]), None
            pause = pace.seconds_to_check_in(
                machine.freed_at and time.monotonic() - machine.freed_at
            )

    async def _finish(self, machine: Machine) -> None:
        if machine.ending:
            upload = httpx2.Request("POST", "http://site", files=machine.ending[1])
            body, kind = upload.read(), upload.headers["Content-Type"]
            await asyncio.sleep(machine.ending[0])
            await self._post(machine, f"attempts/{machine.attempt}/report", body, kind)
            machine.attempt, machine.freed_at = 0, time.monotonic()
            machine.wake.set()

    async def _post(
        self, machine: Machine, path: str, body: bytes, kind: str = "application/json", but: int = 0
    ) -> bytes:
        """Any failure but this status ends the benchmark."""
        started = time.perf_counter()
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(
            f"POST /api/v1/worker/{path} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: {kind}\r\n"
            f"Authorization: Bearer {machine.token}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        answer = await reader.read()
        writer.close()
        self.waits.setdefault(path.rpartition("/")[2], []).append(time.perf_counter() - started)
        assert int(answer[9:12]) in (200, 204, but), answer
        return answer.partition(b"\r\n\r\n")[2]
