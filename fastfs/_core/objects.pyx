"""Numbers held as Python objects, checked and converted in one pass."""

import numpy as np

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_Check
from cpython.object cimport PyObject
from libc.math cimport NAN

cdef enum:
    NUMBER = 1
    FLAG = 2
    OTHER = 4
    STRIP = 64  # rows, so that either order of the cells stays in the cache
cdef set NUMPY_NUMBERS = {np.dtype(code).type for code in np.typecodes["AllInteger"] + "ef"}


def read_objects(cells):
    """A 2-D array of objects as float64, its columns of flags, and those of more than numbers.

    None and NaN are missing. The last kind of column is left unread.
    """
    cdef Py_buffer given  # a typed view would refuse a read-only array
    values, kinds = np.empty(cells.shape, order="F"), np.zeros(cells.shape[1], np.uint8)
    PyObject_GetBuffer(cells, &given, PyBUF_RECORDS_RO)
    try:
        convert(&given, values, kinds)
    finally:
        PyBuffer_Release(&given)
    return values, kinds == FLAG, kinds >= OTHER


cdef convert(Py_buffer* cells, double[::1, :] out, unsigned char[::1] seen):
    cdef Py_ssize_t i, j, strip, n = out.shape[0]
    cdef char* column
    for strip in range(n // STRIP + 1):
        for j in range(out.shape[1]):
            column = <char*> cells.buf + j * cells.strides[1]
            for i in range(strip * STRIP, min((strip + 1) * STRIP, n) if seen[j] < OTHER else 0):
                cell = <object> (<PyObject**> (column + i * cells.strides[0]))[0]
                if cell is True or cell is False:
                    out[i, j], seen[j] = cell is True, seen[j] | FLAG
                elif type(cell) is int:
                    out[i, j], seen[j] = cell, seen[j] | NUMBER
                elif cell is None:
                    out[i, j] = NAN
                elif PyFloat_Check(cell) or type(cell) in NUMPY_NUMBERS:
                    out[i, j] = cell
                    seen[j] |= NUMBER * (out[i, j] == out[i, j])
                else:
                    seen[j] |= OTHER
                    break
