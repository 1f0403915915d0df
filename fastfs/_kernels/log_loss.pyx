"""The weighted log loss of scores that come as (outputs, n). One output is the log odds of class 1."""

import numpy as np

from libc.math cimport exp, fabs, log

cdef double LEAST_SPREAD = 1e-12  # keeps a Newton step finite where every row is certain


cdef class LogLoss:
    """The loss at some scores, with its first and second derivatives by row."""

    cdef readonly double value
    cdef readonly object shares, residuals, spread
    cdef const double[::1] weights
    cdef double[:, ::1] own  # for each row: its loss, and the probability of the other classes

    def __init__(self, const double[:, ::1] scores, const Py_ssize_t[::1] codes, const double[::1] weights):
        cdef Py_ssize_t i, k, K = scores.shape[0], n = scores.shape[1]
        cdef double top, total, share, sign, margin, rounded
        parts = np.empty((3 * K + 2, n))
        self.shares, self.residuals, self.spread = parts[:K], parts[K : 2 * K], parts[2 * K : 3 * K]
        cdef double[:, ::1] out = parts
        self.weights, self.own = weights, out[3 * K :]
        if K == 1:  # NumPy's exp and log run on vectors
            np.exp(np.copysign(scores[0], -1, out=parts[0]), out=parts[0])
            np.log(np.add(parts[0], 1, out=parts[3]), out=parts[3])
        with nogil:
            if K == 1:
                for i in range(n):
                    sign = 2 * codes[i] - 1
                    margin, share = sign * scores[0, i], out[0, i] / (1 + out[0, i])
                    rounded = out[0, i] - ((1 + out[0, i]) - 1)  # what log1p, which is slower, would keep
                    out[3, i] += rounded * (1 - share) + (fabs(margin) - margin) / 2
                    out[4, i] = share if margin > 0 else 1 - share
                    out[0, i] = codes[i] - sign * out[4, i]
                    out[1, i] = weights[i] * sign * out[4, i]
                    out[2, i] = weights[i] * (share * (1 - share) + LEAST_SPREAD)
            else:
                for i in range(n):
                    top, total = scores[0, i], 0
                    for k in range(K):
                        top = max(top, scores[k, i])
                    for k in range(K):
                        out[k, i] = exp(scores[k, i] - top)
                        total += out[k, i]
                    for k in range(K):
                        out[k, i] = share = out[k, i] / total
                        out[K + k, i] = weights[i] * ((k == codes[i]) - share)
                        out[2 * K + k, i] = weights[i] * (share * (1 - share) + LEAST_SPREAD)
                    out[3 * K, i] = top - scores[codes[i], i] + log(total)
                    out[3 * K + 1, i] = 1 - out[codes[i], i]
            total = 0
            for i in range(n):
                total += weights[i] * out[3 * K, i]
        self.value = total

    def divergence(self, double s):
        """The loss's part of the duality gap, when the dual point is the residual times s.

        It is the KL divergence of Y + s (P - Y) from P, where P are the shares.
        """
        cdef Py_ssize_t i
        cdef double elsewhere, total = 0, log_s = log(s)
        cdef const double[::1] logs
        if s < 1:
            logs = np.log(1 - s * np.asarray(self.own[1]))
            with nogil:
                for i in range(self.weights.shape[0]):
                    elsewhere = s * self.own[1, i]
                    total += self.weights[i] * ((1 - elsewhere) * (logs[i] + self.own[0, i]) + elsewhere * log_s)
        return total
