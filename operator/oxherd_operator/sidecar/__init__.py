"""The status sidecar: puts what one backend shows into the status of its QueueServer and its Workers."""
