"""Why a resource is not ready. Each carries the reason and the message of its condition."""


class NotReady(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class TransientError(NotReady):
    """It may clear by itself, or when the rest of the manifests arrive: `Reconciling`."""


class TerminalError(NotReady):
    """It stays until a person changes something: `Stalled`."""
