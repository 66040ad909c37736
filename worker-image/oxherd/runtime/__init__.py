"""The worker process: it takes jobs from a consumer, runs the handler and reports how that went."""
