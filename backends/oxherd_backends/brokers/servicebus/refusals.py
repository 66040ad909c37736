"""What the SDK's AMQP errors mean."""

import re

from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import exceptions as sdk

from oxherd_backends.brokers.servicebus.patches import condition_of
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    JobLost,
    PublishingBlocked,
    QueueDenied,
    QueueMissing,
    Unavailable,
    Unreachable,
)

ROLES = {"Listen": "Receiver", "Send": "Sender", "Manage": "Owner"}
LONGEST_REASON = 300
_TOKEN = re.compile(r"SharedAccess\w+[ =]\S+|\bsig=\S+|\beyJ[-\w.]+")
_TRACKING = re.compile(r"[ ,]*(Reference:|TrackingId:|Error condition:).*", re.DOTALL)
_OF_THE_CONNECTION = re.compile(r"amqp:(connection|session|link|socket|client|unknown)|proton:")


class Throttled(Unavailable):
    """The service refused the request without processing it."""


class Silent(Unreachable):
    """The service did not answer within the timeout of one call."""


class NotAllowed(BackendError):
    """The queue's own settings rule this out."""


class CredentialsRefused(AuthenticationFailed):
    """A wrong key gets this answer, and so does a good key that was made for another queue."""


def denied(queue: str, right: str) -> QueueDenied:
    return QueueDenied(
        f"Service Bus denies the {right} right on {queue!r}: "
        f"give it to the key, or give the identity the role Azure Service Bus Data {ROLES[right]}"
    )


def in_its_words(text: str) -> str:
    """Return the service's error text without tokens, and without the ids that differ at each try."""
    return _TOKEN.sub("***", _TRACKING.sub("", text))[:LONGEST_REASON]


def meaning(error: Exception, queue: str, right: str) -> BackendError:
    """Translate an SDK error. `right` is the one that the failed call needs."""
    if isinstance(error, BackendError):
        return error
    cause, said = getattr(error, "inner_exception", None), in_its_words(str(error))
    token_status = getattr(cause, "status_code", None)
    if isinstance(error, sdk.MessageLockLostError | sdk.MessageNotFoundError | sdk.MessageAlreadySettled):
        return JobLost("Service Bus has taken the message back: its lock ran out")
    if isinstance(error, sdk.MessagingEntityNotFoundError) or token_status == 404:
        return QueueMissing(queue)
    if isinstance(error, sdk.MessageSizeExceededError):
        return InvalidJob("the message, with its headers, is larger than this Service Bus tier takes")
    if isinstance(cause, ClientAuthenticationError):
        return AuthenticationFailed("no token for Service Bus: the pod has no working Azure identity")
    if isinstance(error, sdk.ServiceBusAuthenticationError) or token_status in (401, 403):
        return CredentialsRefused(f"Service Bus refused the credentials for {queue!r}")
    if isinstance(error, sdk.ServiceBusAuthorizationError):
        return denied(queue, right)
    if isinstance(error, sdk.ServiceBusServerBusyError):
        return Throttled("Service Bus is throttling this namespace")
    if isinstance(error, sdk.ServiceBusQuotaExceededError):
        if right == "Send":
            return PublishingBlocked(f"{queue!r} is full, or its namespace is over a quota: {said}")
        return Unavailable(f"the Service Bus namespace is over a quota: {said}")
    if isinstance(error, sdk.MessagingEntityDisabledError):
        return (PublishingBlocked if right == "Send" else BackendError)(f"{queue!r} is disabled: {said}")
    return _by_condition(error, queue, said)


def _by_condition(error: Exception, queue: str, said: str) -> BackendError:
    condition, is_retryable = condition_of(error)
    is_cut_off = isinstance(error, sdk.ServiceBusConnectionError | sdk.ServiceBusCommunicationError)
    if is_cut_off or not condition or _OF_THE_CONNECTION.match(condition):
        return Unreachable(f"Service Bus does not answer for {queue!r}: {type(error).__name__}")
    text = f"Service Bus refused a call for {queue!r} ({condition}): {said}"
    if condition == "amqp:not-allowed":
        return NotAllowed(text)
    return Unavailable(text) if is_retryable or condition == "amqp:internal-error" else BackendError(text)
