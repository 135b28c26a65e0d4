"""What a board runs at power-up."""

from holter_device.board.boot import main

main()
