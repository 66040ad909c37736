"""One SQS client, made again when its credentials are refused, and what its errors mean."""

import asyncio
from typing import Any

import aiohttp
from aiobotocore.config import AioConfig  # type: ignore[import-untyped]
from aiobotocore.session import get_session  # type: ignore[import-untyped]
from botocore import exceptions  # type: ignore[import-untyped]

from oxherd_backends.errors import (
    AuthenticationFailed,
    BackendError,
    InvalidJob,
    InvalidSettings,
    JobLost,
    QueueMissing,
    Unavailable,
    Unreachable,
)
from oxherd_backends.settings import ServerSettings
from oxherd_backends.single_flight import SingleFlight
from oxherd_backends.urls import ServerUrl, resolve_url

ANSWER_SECONDS, CONNECTIONS = 4, 128
_NO_CONNECTION = (exceptions.ConnectionError, exceptions.HTTPClientError, aiohttp.ClientError, OSError)
_DENIED = {"AccessDenied", "AccessDeniedException", "KmsAccessDenied", "KMS.AccessDeniedException"}
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "IncompleteSignature",
    "InvalidClientTokenId",
    "InvalidSecurity",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_MEANINGS: dict[str, type[BackendError]] = {
    "BatchRequestTooLong": InvalidJob,
    "InvalidMessageContents": InvalidJob,
    "MessageNotInflight": JobLost,
    "OverLimit": Unavailable,
    "QueueDeletedRecently": Unavailable,
    "ReceiptHandleIsInvalid": JobLost,
}


class Denied(AuthenticationFailed):
    """The credentials are good, and lack a right."""


class Link:
    def __init__(self, settings: ServerSettings, endpoint: str | None) -> None:
        self._settings = settings
        self._endpoint = endpoint
        self._client: Any = None
        self._source: ServerUrl | None = None
        self._was_refused = False
        self._opening: SingleFlight[Any] = SingleFlight()
        self._queue_urls: dict[str, str] = {}

    async def _open(self) -> Any:
        url = resolve_url(self._settings, ("sqs",), 443)
        # A new client would break the calls under way, and a missing right alone is no reason for that.
        if self._client and url == self._source:
            self._was_refused = False
            return self._client
        if bool(url.username) != bool(url.password):
            raise InvalidSettings(
                "sqs needs both a username (the access key's id) and a password, or neither"
            )
        ca = self._settings.secret_path("ca")
        config = AioConfig(
            connect_timeout=2,
            max_pool_connections=CONNECTIONS,
            retries={"mode": "standard", "max_attempts": 1},
        )
        try:
            opening = get_session().create_client(
                "sqs",
                region_name=url.addresses[0][0],
                endpoint_url=self._endpoint,
                aws_access_key_id=url.username,
                aws_secret_access_key=url.password,
                verify=str(ca) if ca else None,
                config=config,
            )
            client = await opening.__aenter__()
        except ValueError:
            raise InvalidSettings("sqs needs a url such as sqs://eu-west-1, and a valid endpoint") from None
        previous, self._client, self._source, self._was_refused = self._client, client, url, False
        self._queue_urls.clear()  # other credentials may be another account's
        if previous:
            await previous.close()
        return client

    async def call(self, operation: str, queue: str, **parameters: Any) -> dict[str, Any]:
        try:
            async with asyncio.timeout(ANSWER_SECONDS + parameters.get("WaitTimeSeconds", 0)):
                client = self._client
                if client is None or self._was_refused:
                    client = await self._opening.run(None, self._open)
                answer: dict[str, Any] = await getattr(client, operation)(**parameters)
                return answer
        except exceptions.ClientError as error:
            meaning = _meaning(error, queue)
        except _NO_CONNECTION as error:
            meaning = Unreachable(f"SQS does not answer: {type(error).__name__}")
        except exceptions.ParamValidationError:
            meaning = BackendError(f"the AWS SDK refused the parameters of {operation}")
        except exceptions.BotoCoreError as error:  # its text can quote a credential provider's answer
            meaning = AuthenticationFailed(f"cannot get credentials for SQS: {type(error).__name__}")
        if isinstance(meaning, AuthenticationFailed):
            self._was_refused = True
            if not isinstance(meaning, Denied):
                self._source = None  # the default credentials may have changed too
        raise meaning

    async def call_queue(self, operation: str, queue: str, **parameters: Any) -> dict[str, Any]:
        if (url := self._queue_urls.get(queue)) is None:
            url = (await self.call("get_queue_url", queue, QueueName=queue))["QueueUrl"]
            self._queue_urls[queue] = url
        return await self.call(operation, queue, QueueUrl=url, **parameters)

    async def close(self) -> None:
        await self._opening.close()
        if client := self._client:
            self._client = None
            await client.close()


def _meaning(error: Any, queue: str) -> BackendError:
    details, status = error.response["Error"], error.response["ResponseMetadata"].get("HTTPStatusCode", 400)
    code = details.get("Code", "").removeprefix("AWS.SimpleQueueService.")
    text = f"SQS refused {error.operation_name}: {code}"
    if code in ("NonExistentQueue", "QueueDoesNotExist"):
        return QueueMissing(queue)
    if "Throttl" in code or status >= 500 or status == 429:
        return Unavailable(text)
    is_from_sts = error.operation_name.startswith("AssumeRole")
    if code in _DENIED and not is_from_sts:
        return Denied(f"{text} on {queue}")
    if code in _BAD_CREDENTIALS or is_from_sts or (status in (401, 403) and code not in _MEANINGS):
        return AuthenticationFailed(text)  # the message can quote the signed request, with its token
    message = details.get("Message", "")
    if code == "InvalidParameterValue" and "ReceiptHandle" in message:
        return JobLost("the message's visibility timeout has ended")
    return _MEANINGS.get(code, BackendError)(f"{text}: {message}")
