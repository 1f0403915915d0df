"""The workloads that asv tracks and that compare.py runs beside the peers."""

from . import evaluation, lasso, linear, nonlinear, relief, scaling, search

FAMILIES = {
    "Relief family": relief.WORKLOADS,
    "Distances, scatter and linear extraction": linear.WORKLOADS,
    "Subset search": search.WORKLOADS,
    "Penalised models": lasso.WORKLOADS,
    "Kernel and manifold methods": nonlinear.MANIFOLDS,
    "Maps and curves": nonlinear.MAPS,
    "Evaluation": evaluation.WORKLOADS,
    "Scaling": scaling.WORKLOADS,
}
WORKLOADS = {workload.name: workload for family in FAMILIES.values() for workload in family}
