# What type checkers and editors see of the lazy names in __init__.py.
from fastfs.selection._relief import Relief as Relief
from fastfs.selection._relief import ReliefF as ReliefF
from fastfs.selection._surf import SURF as SURF
from fastfs.selection._surf import MultiSURF as MultiSURF
from fastfs.selection._turf import TuRF as TuRF

__version__: str
