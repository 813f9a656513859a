"""The processes of one round, and their folder."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import aiohttp

_START_S = 60


class Stage(contextlib.AsyncExitStack):
    """Leaving it ends the processes, and removes the folder."""

    def __init__(self, parent: Path) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        self.http = aiohttp.ClientSession()
        self.push_async_callback(self.http.close)

    async def start(self, *command: str | Path, ready_at: list[str]) -> int:
        """Gives the process's id, once each of the URLs answers. The caller's settings do not reach it."""
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parent), "REACH_LOG": "error"}
        process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=2, start_new_session=True)
        self.callback(_end, process)
        await asyncio.wait_for(asyncio.gather(*(self._answers(url, process) for url in ready_at)), _START_S)
        return process.pid

    async def _answers(self, url: str, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            with contextlib.suppress(aiohttp.ClientError):
                async with self.http.get(url, raise_for_status=True):
                    return
            await asyncio.sleep(0.05)
        raise ChildProcessError(f"{process.args!r} ended with {process.returncode}")


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
