"""Class statistics and distances."""
