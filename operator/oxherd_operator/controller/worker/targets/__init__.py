"""Finding and following the workloads that Workers name in `scaleTargetRef`, and no others."""
