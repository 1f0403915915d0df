"""A dense table's products with itself, applied to four vectors and never formed."""

from typing import Any

import numpy as np

from fastfs._core.arrays import aligned, read_only
from fastfs._core.threads import spans
from fastfs._engines.centred import Centred
from fastfs._kernels.normal_products import BAND, add_normal_products
from fastfs._kernels.simd import REGISTER_BYTES

_TASK_BANDS = 64  # float32 sums of more would lose digits


def suits_fusing(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.flags.forc and X.dtype.kind == "f" and min(X.shape) > 128


class NormalProducts:
    """Z.T @ Z for a row-major table, and Z @ Z.T for a column-major one, summed in ``dtype``."""

    def __init__(self, Z: Centred, dtype: np.dtype) -> None:
        self.of_rows, self.workers = not Z.X.flags.c_contiguous, Z.workers
        lines = read_only(Z.X.T if self.of_rows else Z.X)
        count, self.size = lines.shape
        self.cost = lines.size * dtype.itemsize / 12
        width = self.size + -self.size % (3 * REGISTER_BYTES // dtype.itemsize)
        self.VT = aligned((4, width), dtype)
        if self.of_rows:
            centre = Z.centres.T.astype(dtype)
        else:
            centre = aligned((width,), dtype)
            centre[: self.size] = Z.centres[0]
        # The kernel reads past a line's end, so the last lines are a padded copy.
        n_bands = (count - 1) // BAND
        last, rest = np.zeros((BAND + 1, self.size), dtype), slice(n_bands * BAND, count)
        last[: count - rest.start] = lines[rest] - (
            centre[rest] if self.of_rows else centre[: self.size]
        )
        n_tasks = 2 * -(-n_bands // (2 * _TASK_BANDS))
        self.tasks = [
            (lines, centre, BAND * bands.start, BAND * bands.stop)
            for bands in spans(n_bands, -(-n_bands // n_tasks))
        ] + [(read_only(last), np.zeros_like(centre), 0, BAND)]

    def __call__(self, V: np.ndarray) -> np.ndarray:
        VT, total = self.VT, np.zeros(self.VT.shape)
        VT[:, : self.size] = V.T

        def multiply(task: tuple) -> np.ndarray:
            out = aligned((5, VT.shape[1]), VT.dtype)
            add_normal_products(*task, VT, out[4, : 4 * BAND].reshape(BAND, 4), out[:4])
            return out[:4]

        self.workers.run(multiply, self.tasks, self.cost, fold=total.__iadd__)
        return total[:, : self.size].T
