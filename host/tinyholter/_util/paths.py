"""Paths of the firmware, the shipped models and the user's files."""

from functools import cache
from hashlib import blake2b
from importlib import resources
from pathlib import Path

from platformdirs import PlatformDirs

# The compilers and the model reader need file system paths, not other Traversables.
_PACKAGE = Path(str(resources.files("tinyholter")))
_USER_DIRECTORIES = PlatformDirs("tinyholter", appauthor=False)

DEVICE_PACKAGE = Path(str(resources.files("holter_device")))
CORE_PACKAGE = DEVICE_PACKAGE / "core"
# A wheel has the models and main.py inside the package; a checkout has them outside it.
_SHIPPED_DIRECTORY = _PACKAGE / "shipped"
MODELS_DIRECTORY = (
    _SHIPPED_DIRECTORY if _SHIPPED_DIRECTORY.is_dir() else _PACKAGE.parents[1]
) / "models"
FIRMWARE_MAIN = (
    _SHIPPED_DIRECTORY if _SHIPPED_DIRECTORY.is_dir() else DEVICE_PACKAGE.parent
) / "main.py"


def get_cache_directory() -> Path:
    return _USER_DIRECTORIES.user_cache_path


def get_default_library_path() -> Path:
    return _USER_DIRECTORIES.user_data_path / "library.sqlite"


def compute_source_digest(*locations: Path) -> str:
    """Hash the Python files at or under `locations`, independent of line endings."""
    files = [f for path in locations for f in (sorted(path.rglob("*.py")) or [path])]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return blake2b(text.encode(), digest_size=8).hexdigest()


@cache
def compute_firmware_digest() -> str:
    """Hash all firmware sources. The digest is the cache key of firmware builds."""
    return compute_source_digest(FIRMWARE_MAIN, DEVICE_PACKAGE)
