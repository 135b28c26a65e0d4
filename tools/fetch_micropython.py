"""Fetch the two MicroPython builds that the tests run on, into .tools/. Needs x86-64 Linux.

The 64-bit one comes from conda-forge through micromamba, the 32-bit one from Debian through apt.
Neither is installed on the system, and a build whose tool is missing is left out.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

TOOLS_DIRECTORY = Path(__file__).resolve().parents[1] / ".tools"
_SUITE = "trixie"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_PACKAGES = "micropython libc6 libffi8 libmbedcrypto16 libmbedtls21 libmbedx509-7 libgcc-s1"


def _run_command(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def fetch_64_bit(executable: Path) -> None:
    """Install conda-forge's MicroPython, and link `executable` to it."""
    prefix = TOOLS_DIRECTORY / "conda"
    _run_command(
        "micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "micropython>=1.25"
    )
    executable.symlink_to(prefix / "bin" / "micropython")


def _find_debian_mirror() -> str:
    """Return the URI of the Debian mirror that apt is configured to use."""
    repository_uris = _run_command(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"
    )
    return next(uri for uri in repository_uris.split() if uri.rstrip("/").endswith("/debian"))


def fetch_32_bit(executable: Path) -> None:
    """Unpack Debian's i386 MicroPython and its libraries; write a launcher to `executable`."""
    root = TOOLS_DIRECTORY / "i386"
    with TemporaryDirectory() as name:
        temporary_directory = Path(name)
        (temporary_directory / "lists" / "partial").mkdir(parents=True)
        (temporary_directory / "status").touch()
        source = f"deb [signed-by={_KEYRING}] {_find_debian_mirror()} {_SUITE} main\n"
        (temporary_directory / "sources.list").write_text(source)
        options = {
            "Dir::Etc::sourcelist": temporary_directory / "sources.list",
            "Dir::Etc::sourceparts": "-",
            "Dir::State::lists": temporary_directory / "lists",
            "Dir::State::status": temporary_directory / "status",
            "Dir::Cache": temporary_directory,
            "APT::Architecture": "i386",
            "APT::Architectures": "i386",
        }
        apt = ["apt-get", *(f"-o{key}={value}" for key, value in options.items())]
        _run_command(*apt, "update")
        _run_command(*apt, "download", *_PACKAGES.split(), cwd=temporary_directory)
        for package in temporary_directory.glob("*.deb"):
            _run_command("dpkg", "-x", package, root)
    libraries = root / "usr/lib/i386-linux-gnu"
    launch_command = [
        libraries / "ld-linux.so.2",
        "--library-path",
        libraries,
        root / "usr/bin/micropython",
    ]
    executable.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, launch_command))} "$@"\n')
    executable.chmod(0o755)


def main() -> None:
    TOOLS_DIRECTORY.mkdir(exist_ok=True)
    for bits, tool, fetch in ((64, "micromamba", fetch_64_bit), (32, "apt-get", fetch_32_bit)):
        executable = TOOLS_DIRECTORY / f"micropython{bits}"
        if executable.exists():
            continue
        try:
            if not shutil.which(tool):
                raise FileNotFoundError(f"{tool} is not installed")
            executable.unlink(missing_ok=True)
            fetch(executable)
        except (OSError, StopIteration, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", None) or error
            print(f"no {bits}-bit MicroPython: {reason}", file=sys.stderr)


if __name__ == "__main__":
    main()
