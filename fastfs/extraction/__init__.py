"""Estimators that make new columns."""
