"""The operator: observe, plan, apply. It talks to the Kubernetes API and to nothing else."""
