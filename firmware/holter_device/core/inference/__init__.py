"""Inference on tree-ensemble model tables."""
