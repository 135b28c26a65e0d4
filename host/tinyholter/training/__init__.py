"""Training the models from features that the firmware core computes."""
