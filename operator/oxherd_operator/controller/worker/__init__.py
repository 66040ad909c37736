"""The reconciler of Workers, and all that only it observes and plans."""
