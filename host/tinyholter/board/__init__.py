"""Real boards: finding, flashing and collecting from them."""
