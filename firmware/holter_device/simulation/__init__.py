"""The virtual board. Nothing in this package is installed on a real one."""
