"""What runs a Worker's pods. Each kind is observed, plans its own writes and judges its own readiness."""
