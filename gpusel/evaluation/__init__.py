"""Splits, metrics and the curve over panel sizes."""
