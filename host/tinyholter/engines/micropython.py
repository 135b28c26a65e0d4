"""Run the firmware on a real MicroPython interpreter."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import IO

from tinyholter import models
from tinyholter.engines.session import Session
from tinyholter.errors import HolterError
from tinyholter.journal.sync_client import MemorySink, SyncClient
from tinyholter.toolchain.build import build_firmware, get_architecture
from tinyholter.toolchain.link import Native

_MAIN_SCRIPT = "from holter_device.virtual_board import main; main()"


@dataclass(frozen=True)
class Interpreter:
    executable: str
    arch: str
    heap_size: str = "1M"
    block_size: int = 250  # samples read at a time
    native: Native = "all"  # "marked" gives the build that boards run

    @classmethod
    def find(cls, program: str | None = None) -> Interpreter:
        name = program or os.environ.get("HOLTER_MICROPYTHON") or "micropython"
        path = shutil.which(name)
        if not path:
            raise HolterError(
                f"{name} was not found; install MicroPython 1.23 or later from conda-forge or "
                "your system's packages, or name it in HOLTER_MICROPYTHON"
            )
        command = [path, "-c", "import sys; print(sys.implementation._mpy)"]
        output = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if not output.isdecimal() or not (arch := get_architecture(int(output))):
            raise HolterError(
                f"{path} cannot load this firmware; it needs MicroPython 1.23 or later"
            )
        return cls(os.path.abspath(path), arch)

    def build_command(self, *arguments: str) -> list[str]:
        return [self.executable, "-X", f"heapsize={self.heap_size}", *arguments]

    def build_environment(self) -> dict[str, str]:
        return {**os.environ, "MICROPYPATH": str(build_firmware(self.arch, self.native).directory)}

    def start_device(self, session: Session, link_fd: int) -> subprocess.Popen[bytes]:
        """Start a device whose serial line is `link_fd`: a descriptor or `subprocess.PIPE`."""
        models.save_models(session.models, session.directory / "models")
        parameters = {
            "header": session.header,
            "settings": session.settings,
            "speed": session.speed,
        }
        text = json.dumps({**parameters, "block": self.block_size}, ensure_ascii=False)
        (session.directory / "session.json").write_text(text, encoding="utf-8")
        return subprocess.Popen(
            self.build_command("-c", _MAIN_SCRIPT),
            cwd=session.directory,
            env=self.build_environment(),
            stdin=link_fd,
            stdout=link_fd,
            stderr=subprocess.PIPE,
            bufsize=0,
        )

    def run_session(self, session: Session) -> list[bytes]:
        sink = MemorySink()
        client = SyncClient(sink)
        with self.start_device(session, subprocess.PIPE) as device:
            assert device.stdin and device.stdout
            try:
                _transfer_journal(client, device.stdin, device.stdout)
                check_exit_status(device)
            finally:
                device.kill()
        return sink.journal


def _transfer_journal(client: SyncClient, to_device: IO[bytes], from_device: IO[bytes]) -> None:
    try:
        to_device.write(client.encode_poll())
        while data := from_device.read(1 << 16):
            to_device.write(client.handle_data(data))
    except BrokenPipeError:
        return  # check_exit_status reports whether the device failed


def check_exit_status(device: subprocess.Popen[bytes]) -> None:
    """Wait for `device`; raise `HolterError` with its last stderr line if it failed."""
    assert device.stderr
    error_lines = device.stderr.read().decode(errors="replace").strip().splitlines()
    if device.wait():
        raise HolterError(
            f"MicroPython stopped: {error_lines[-1] if error_lines else device.returncode}"
        )
