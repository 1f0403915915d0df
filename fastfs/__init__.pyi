# What type checkers and editors see of the lazy names in __init__.py.
from fastfs.criteria._per_column import fisher_score as fisher_score
from fastfs.criteria._per_column import information_gain as information_gain
from fastfs.criteria._separability import separability as separability
from fastfs.extraction._clustering import ClusteringTransform as ClusteringTransform
from fastfs.extraction._karhunen_loeve import KarhunenLoeve as KarhunenLoeve
from fastfs.extraction._lda import LDA as LDA
from fastfs.extraction._pca import PCA as PCA
from fastfs.selection._las_vegas import LasVegasWrapper as LasVegasWrapper
from fastfs.selection._mrmr import MRMR as MRMR
from fastfs.selection._pairs import PairSelector as PairSelector
from fastfs.selection._relief import Relief as Relief
from fastfs.selection._relief import ReliefF as ReliefF
from fastfs.selection._subset import SubsetSelector as SubsetSelector
from fastfs.selection._surf import SURF as SURF
from fastfs.selection._surf import MultiSURF as MultiSURF
from fastfs.selection._turf import TuRF as TuRF
from fastfs.stats._class_stats import ClassStats as ClassStats
from fastfs.stats._class_stats import scatter_matrices as scatter_matrices
from fastfs.stats._distances import between_class_distance as between_class_distance
from fastfs.stats._distances import point_to_set_distance as point_to_set_distance
from fastfs.stats._distances import within_class_distance as within_class_distance

__version__: str
