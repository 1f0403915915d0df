"""The workloads that asv tracks and that compare.py runs beside the peers."""

from . import linear, relief, search

FAMILIES = {
    "Relief family": relief.WORKLOADS,
    "Distances, scatter and linear extraction": linear.WORKLOADS,
    "Subset search": search.WORKLOADS,
}
WORKLOADS = {workload.name: workload for family in FAMILIES.values() for workload in family}
