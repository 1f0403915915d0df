"""The workloads that asv tracks and that compare.py runs beside the peers."""

from . import relief

FAMILIES = {"Relief family": relief.WORKLOADS}
WORKLOADS = {workload.name: workload for family in FAMILIES.values() for workload in family}
