"""What can go wrong with a backend. Messages are fit for a status: they never hold a credential."""


class BackendError(Exception):
    """The backend refused an operation. `reason` is the matching condition reason."""

    reason = "BackendError"
    may_be_partial = False
    """True if some of the jobs that were being added may have been stored, and others not."""


class InvalidSettings(BackendError):
    """The settings cannot work until someone edits them."""

    reason = "InvalidSettings"


class Unavailable(BackendError):
    """The same call may succeed later. Consumers retry after this error, and producers fail."""

    reason = "Unavailable"


class Unreachable(Unavailable):
    """No connection, or it broke: a command that was under way may or may not have run."""

    reason = "Unreachable"


class NotConnected(Unreachable):
    """No connection could be opened, so the command that needed it was not sent."""


class HeldUp(Unavailable):
    """Another session has a lock that this call needs. Nothing was changed, and other calls may succeed."""


class OutOfMemory(Unavailable):
    reason = "OutOfMemory"


class AuthenticationFailed(Unavailable):
    reason = "AuthenticationFailed"


class SecretMissing(Unavailable):
    reason = "SecretMissing"


class JobLost(BackendError):
    """The job was removed, or passed to another worker, while this one held it."""

    reason = "JobLost"


class JobNotFound(BackendError):
    """The job does not exist, and no event that is still kept tells how it ended."""


class InvalidJob(BackendError):
    """The job, or the name of its queue, would be refused however often it were sent."""

    reason = "InvalidJob"


class Unsupported(BackendError):
    """This backend cannot do that."""

    reason = "Unsupported"


class QueueMissing(BackendError):
    reason = "QueueMissing"

    def __init__(self, queue: str) -> None:
        super().__init__(
            f"queue {queue!r} does not exist: the scheduler pod or `oxherd prepare QUEUE` creates it"
        )


class QueueConflict(BackendError):
    """A queue has a setting that cannot be changed. Recreating it would lose its jobs."""

    reason = "QueueConflict"


class QueueKept(QueueConflict):
    """A queue was not deleted, because Oxherd did not create it."""


class QueueDenied(BackendError):
    """The account lacks a right on one queue, which the message names. Other queues may work."""

    reason = "PermissionDenied"


class PublishingBlocked(BackendError):
    """The server accepts no messages for now, as under a memory alarm. Consuming still works."""

    reason = "PublishingBlocked"
