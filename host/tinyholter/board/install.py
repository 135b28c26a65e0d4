"""Connect to a board that runs a suitable MicroPython, installing it first if necessary."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from holter_device.board.segments import JOURNAL_DIRECTORY
from tinyholter.board import images, repl
from tinyholter.board.rom_loader import RomLoader
from tinyholter.board.serial_port import PortLocator
from tinyholter.errors import HolterError

log = logging.getLogger(__name__)

MIN_VERSION = (1, 25, 0)


@contextmanager
def ensure_micropython(
    port: str,
    validate_chip: Callable[[str], object],
    confirm: Callable[[str], bool],
    image: Path | None = None,
) -> Iterator[repl.Repl]:
    """Yield a raw REPL connection. `image` forces an installation.

    Before the flash is erased, `validate_chip` gets the chip name and may raise, and `confirm`
    gets a question and must return True.
    """

    def prepare_image(chip: str, contents: str) -> bytes:
        validate_chip(chip)
        image_data = images.load_image(chip, image)
        if not confirm(f"Installing MicroPython on this {chip} erases {contents}. Go on?"):
            raise HolterError("nothing was changed; holter collect saves a board's recordings")
        return image_data

    locator, image_data = PortLocator(port), None
    with ExitStack() as stack:
        try:
            board = stack.enter_context(repl.open_repl(locator))
        except repl.NoReplError:
            log.info("MicroPython does not answer; connecting to the ROM loader")
        else:
            board_info = board.get_board_info()
            if board_info.arch and board_info.version >= MIN_VERSION and not image:
                yield board
                return
            contents = "all its files"
            if board.list_directory(JOURNAL_DIRECTORY):
                contents = "its recordings, which may not have been collected"
            image_data = prepare_image(board_info.chip, contents)
            board.close_port()  # without a reset, which would remove a native USB port
    with RomLoader(locator) as loader:
        image_data = image_data or prepare_image(loader.chip, "whatever it holds now")
        log.info("erasing the %s and writing MicroPython", loader.chip)
        loader.write_image(image_data)
    with repl.open_repl(locator, is_booting=True) as board:
        yield board
