from tinyholter.cli import main

main()
