"""How a pod that is made for one job tells the operator why it ended."""

import enum


class ExitCode(enum.IntEnum):
    """As in sysexits.h."""

    UNRECOVERABLE = 65
    """From an image with no handler: the job must not be retried."""
    CLAIM_LOST = 75
    CANNOT_START = 78


NO_JOB_YET = "oxherd: no job taken yet"
"""The whole termination message of a handler's pod until it has a job. A killed process chooses no code."""
