"""The device software: analysis core, journal and application loop."""
