"""The reconciler of QueueServers, and what Workers and JobSchedulers learn of theirs."""
