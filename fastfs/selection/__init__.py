"""Estimators that keep some of the columns."""
