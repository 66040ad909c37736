"""The limits and defaults that the resources share with the command. This module imports no pydantic."""

MOST_CONCURRENCY = 10_000
HIGHEST_WEIGHT = 1000
MOST_STALLS = 100
MOST_QUEUES = 50
MOST_SCHEDULES = 50
MOST_JOB_PODS = 500
LONGEST_URL = 2048
DRAIN_TIMEOUT = "5m"
BATCH_WAIT = "100ms"
