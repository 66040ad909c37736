"""`podPerJob`: a Kubernetes Job for each attempt at a job."""
