"""The kinds of handler. Each turns a job into an outcome, and knows nothing of backends."""
