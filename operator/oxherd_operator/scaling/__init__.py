"""How many pods a Worker gets. It is pure: the operator acts on it, and the sidecar foresees it."""
