"""Drivers that cut work into blocks and run the kernels on the thread pool."""
