"""Compiled loops. They take arrays and scalars, and never validate, allocate or print."""
