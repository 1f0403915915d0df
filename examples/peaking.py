"""With a fixed sample, more columns first help and then hurt (Hughes 1968)."""

import numpy as np

from fastfs import hughes_accuracy

n_flags = np.arange(1, 16)
for rows in (10, 100, 1000, 10_000):
    accuracy = hughes_accuracy(2**n_flags, rows)
    best = n_flags[accuracy.argmax()]
    print(f"{rows:6} rows a class: best with {best} yes-no columns, at {accuracy.max():.3f}")
