"""The triggers of SQS, Pub/Sub and Service Bus. Their queues exist already, so none is provisioned."""

import re

from oxherd_cli.keda.addresses import parse_address, parse_hosts
from oxherd_cli.keda.notes import Unconvertible
from oxherd_cli.keda.server import Queue, Server, url_of
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.values import Unknown, Value

_SERVICE_BUS_SUFFIXES = {
    "azurepubliccloud": "servicebus.windows.net",
    "azureusgovernmentcloud": "servicebus.usgovcloudapi.net",
    "azurechinacloud": "servicebus.chinacloudapi.cn",
}


def aws_sqs_queue(trigger: Trigger) -> Queue:
    url = trigger.required("queueURL")
    account = re.search(r"[/:]([0-9]{12})[/:][^/]+/?$", url)
    in_url = re.search(r"\bsqs[.:]([a-z]{2}(-[a-z]+)+-[0-9])\b", url)
    region = trigger.value("awsRegion")
    if in_url and not isinstance(region, str):
        region = in_url[1]
    elif region is None or isinstance(region, str):
        region = parse_hosts("awsRegion", trigger.required("awsRegion"))[0]
    settings = {
        "provision": False,
        "accountId": account and account[1],
        "endpoint": trigger.text("awsEndpoint"),
    }
    server = Server("sqs", url_of("sqs://", region), settings)
    role = trigger.identity.text("roleArn") or trigger.value("awsRoleArn")
    if isinstance(role, str):
        server.settings |= {"roleArn": role, "externalId": trigger.identity.text("externalID")}
    elif role:
        trigger.notes.to_do(f"set sqs.roleArn to {role}")
    aws_credentials(trigger, server)
    trigger.drop_unless("scaleOnInFlight", "true", "running jobs always count")
    trigger.drop_unless("scaleOnDelayed", "false", "a delayed message counts once it is due")
    name = re.split("[/:]", url.rstrip("/"))[-1]
    return Queue(server, [name], trigger.jobs_per_pod("queueLength", default=5))


def aws_credentials(trigger: Trigger, server: Server) -> None:
    server.username = trigger.credential("awsAccessKeyID", "awsAccessKeyId")
    server.password = trigger.credential("awsSecretAccessKey")
    trigger.metadata.skip("identityOwner")
    trigger.identity.skip("identityOwner")
    _ask_for_an_identity(trigger, server)


def _ask_for_an_identity(trigger: Trigger, server: Server) -> None:
    if not server.password and "provider" not in trigger.identity:
        trigger.notes.to_do(
            "the trigger has no key. In the QueueServer's schedulerTemplate, set a serviceAccountName "
            "whose identity may count the queue"
        )


def gcp_pubsub(trigger: Trigger) -> Queue:
    if trigger.value("topicName") and not trigger.value("subscriptionName"):
        raise Unconvertible("it watches a topic, and Oxherd counts a subscription")
    subscription = trigger.required("subscriptionName")
    found = re.fullmatch(r"projects/([-a-z0-9.:]{1,100})/subscriptions/(.+)", subscription)
    url = url_of("pubsub://", found[1] if found else Unknown("the subscription's project"))
    key = trigger.credential("GoogleApplicationCredentials", "credentials")
    server = Server("pubsub", url, {"provision": False}, password=key)
    _ask_for_an_identity(trigger, server)
    name = found[2] if found else subscription
    if (trigger.text("mode") or "SubscriptionSize") in ("SubscriptionSize", "NumUndeliveredMessages"):
        return Queue(server, [name], trigger.jobs_per_pod("value", "subscriptionSize", default=10))
    trigger.drop_mode("Oxherd scales by the undelivered messages")
    return Queue(server, [name], None)


def azure_servicebus(trigger: Trigger) -> Queue:
    trigger.refuse_patterns()
    if "topicName" in trigger.metadata:
        name = f"{trigger.required('topicName')}/{trigger.required('subscriptionName')}"
    elif "/" in (name := trigger.required("queueName")):
        raise Unconvertible("Oxherd cannot use a queue with / in its name")
    connection = trigger.credential("connection")
    url = url_of("servicebus://", _service_bus_host(trigger, connection))
    server = Server("servicebus", url, {"provision": False}, password=connection)
    _ask_for_an_identity(trigger, server)
    return Queue(server, [name], trigger.jobs_per_pod("messageCount", "queueLength", default=5))


def _service_bus_host(trigger: Trigger, connection: Value | None) -> Value:
    namespace = trigger.text("namespace")
    cloud = (trigger.text("cloud") or "AzurePublicCloud").lower()
    suffix = trigger.text("endpointSuffix") or _SERVICE_BUS_SUFFIXES.get(cloud)
    if isinstance(connection, str) and (found := re.search(r"(?i)Endpoint=(sb://[^;]+)", connection)):
        return parse_address("the connection's Endpoint", found[1]).hosts[0]
    if namespace and suffix:
        return parse_hosts("namespace", namespace if "." in namespace else f"{namespace}.{suffix}")[0]
    if connection is None or isinstance(connection, str):
        return Unknown("the host of the Service Bus namespace")
    return Unknown(f"the Endpoint's host in {connection}")
