"""How many columns, how stable, how significant, and how faithful an embedding is."""
