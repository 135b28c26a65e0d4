"""Everything that needs an ESP32: front ends, flash, the radio, the button and the LED."""
