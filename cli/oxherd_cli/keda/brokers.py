"""The triggers of RabbitMQ, Kafka and NATS. Their queues exist already, so none is provisioned."""

from urllib.parse import quote

from oxherd_cli.keda.addresses import Address, parse_address, place_username, without_port
from oxherd_cli.keda.celery_keys import is_celery
from oxherd_cli.keda.clouds import aws_credentials
from oxherd_cli.keda.fields import Json
from oxherd_cli.keda.notes import Unconvertible
from oxherd_cli.keda.server import Queue, Server, url_of
from oxherd_cli.keda.trigger import Trigger
from oxherd_cli.keda.values import Unknown

_SASL_MECHANISMS = {
    "plaintext": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
    "aws_msk_iam": "AWS_MSK_IAM",
}


def rabbitmq(trigger: Trigger) -> Queue:
    trigger.refuse_patterns()
    name = trigger.required("queueName")
    server = _rabbitmq_server(trigger)
    if is_celery(name, trigger.clues, trigger.notes):
        server.backend = "celery"
        server.settings.clear()  # it asks the workers what they run, and needs no management API
    else:
        server.settings["provision"] = False
    trigger.drop_unless("excludeUnacknowledged", "false", "running jobs always count")
    target = None
    if (trigger.text("mode") or "QueueLength") == "QueueLength":
        target = trigger.jobs_per_pod("value", "queueLength", default=20)
    else:
        trigger.drop_mode("Oxherd scales by the queue's length. For rates, set targetWait")
    return Queue(server, [name], target, framework=server.backend)


def _rabbitmq_server(trigger: Trigger) -> Server:
    host, protocol, vhost = trigger.address("host"), trigger.value("protocol"), trigger.value("vhostName")
    username, password = trigger.credential("username"), trigger.credential("password")
    if isinstance(vhost, str):
        vhost = quote(trigger.required("vhostName"), safe="")
    if isinstance(host, str):
        address = parse_address("host", host)
        if address.scheme not in ("", "amqp", "amqps", "http", "https"):
            raise Unconvertible("host must be a URL that begins with amqp://, amqps://, http:// or https://")
        if address.query:
            trigger.notes.dropped("host", "the parameters after its ?")
        hosts, path, settings = ",".join(address.hosts), address.path, {}
        scheme = "amqps" if address.scheme.endswith("s") else "amqp"
        if address.scheme.startswith("http"):
            base, _, path = path.rpartition("/")
            settings["managementUrl"] = f"{address.scheme}://{hosts}/{base}".rstrip("/")
            hosts = without_port(hosts)
            if own := trigger.workload.address_of(hosts, "amqp", "amqps"):
                scheme, hosts = own.scheme, hosts + _port_of(own)
            else:
                trigger.notes.check(f"host is the management API. {scheme} is taken to be on its usual port")
        login, username = place_username(username or address.username)
        path = "%2F" if path == "/" else path
        url = url_of(f"{scheme}://", login, hosts, "/" if vhost or path else None, vhost or path)
        server = Server("rabbitmq", url, settings, username, password or address.password)
    else:
        server = Server("rabbitmq", host, {}, username, password)
        wanted = "an amqp:// or amqps:// URL" + (f" with the virtual host {vhost}" if vhost else "")
        if protocol == "http" or isinstance(host, Unknown):
            server.url = Unknown(f"{host}, as {wanted}")
        elif protocol != "amqp" or vhost:
            trigger.notes.check(f"{host} must be {wanted}")
    if trigger.uses_tls("tls") or (isinstance(server.url, str) and server.url.startswith("amqps")):
        server.read_tls(trigger)
    elif trigger.metadata.flag("unsafeSsl"):
        trigger.notes.dropped(
            trigger.metadata.at("unsafeSsl"), "for an amqps:// URL, set connection.tls.insecureSkipVerify"
        )
    return server


def _port_of(address: Address) -> str:
    """With its colon, if it has one."""
    return address.hosts[0].removeprefix(without_port(address.hosts[0]))


def kafka(trigger: Trigger) -> Queue:
    topic, group = trigger.text("topic"), trigger.required("consumerGroup")
    if topic is None:
        raise Unconvertible(
            "it has no topic, and a Worker names each of its topics. Add topic to the trigger"
        )
    if isinstance(hosts := trigger.address("bootstrapServers"), str):
        listed = (parse_address("bootstrapServers", host.strip()) for host in hosts.strip(", ").split(","))
        hosts = ",".join(host for address in listed for host in address.hosts)
    server = Server("kafka", url_of("kafka://", hosts), {"provision": False, "group": group})
    _read_sasl(trigger, server)
    if trigger.uses_tls("tls"):
        server.read_tls(trigger)
    if (start := (trigger.metadata.text("offsetResetPolicy") or "latest").lower()) == "latest":
        # Offsets that Oxherd stored would make a consumer that starts at the beginning skip its backlog.
        server.settings |= {"startFrom": "latest", "storeStart": False}
    elif start != "earliest":
        raise Unconvertible(f"{trigger.metadata.at('offsetResetPolicy')} must be earliest or latest")
    trigger.drop_unless("allowIdleConsumers", "false", "a Worker has at most one pod for each partition")
    trigger.drop_unless("scaleToZeroOnInvalidOffset", "false", "a partition with no offset counts as well")
    for name in ("excludePersistentLag", "limitToPartitionsWithLag"):
        trigger.drop_unless(name, "false", "all of the group's lag counts")
    topics = [name.strip() for name in topic.strip(", ").split(",")]
    return Queue(server, topics, trigger.jobs_per_pod("lagThreshold", default=10))


def _read_sasl(trigger: Trigger, server: Server) -> None:
    if isinstance(sasl := trigger.value("sasl"), str):
        sasl = trigger.required("sasl").lower()
    if sasl in (None, "none"):
        return
    if (isinstance(sasl, str) and sasl not in _SASL_MECHANISMS) or trigger.value("kerberosConfig"):
        raise Unconvertible(f"Oxherd supports only these values of sasl: {', '.join(_SASL_MECHANISMS)}")
    only_region_tells = not isinstance(sasl, str) and "awsRegion" in trigger.metadata
    if "aws_msk_iam" in (sasl, trigger.value("saslTokenProvider")) or only_region_tells:
        server.settings |= {"saslMechanism": "AWS_MSK_IAM", "awsRegion": trigger.text("awsRegion")}
        aws_credentials(trigger, server)
        return
    if isinstance(sasl, str):
        server.settings["saslMechanism"] = _SASL_MECHANISMS[sasl]
    else:
        trigger.notes.to_do(f"set kafka.saslMechanism to match {sasl}. Without it, PLAIN is used")
    server.username, server.password = trigger.credential("username"), trigger.credential("password")
    if oauth := _oauth(trigger):
        server.settings["oauth"] = oauth


def _oauth(trigger: Trigger) -> Json:
    oauth: Json = {}
    for name, field in (("oauthTokenEndpointUri", "tokenUrl"), ("scopes", "scope")):
        if isinstance(value := trigger.value(name), str):
            oauth[field] = trigger.required(name).replace(",", " ")
        elif value:
            trigger.notes.to_do(f"set kafka.oauth.{field} to {value}")
    if trigger.value("oauthExtensions"):
        trigger.notes.to_do("write them in kafka.oauth.extensions", field="oauthExtensions")
    return oauth


def nats_jetstream(trigger: Trigger) -> Queue:
    if isinstance(host := trigger.address("natsServerMonitoringEndpoint"), str):
        host = without_port(parse_address("natsServerMonitoringEndpoint", host).hosts[0])
    else:
        host = Unknown(f"the host in {host}")
    trigger.metadata.skip("useHttps")
    own = trigger.workload.address_of(host, "nats", "tls") if isinstance(host, str) else None
    where = "as the pod does" if own else "taken to be on port 4222"
    trigger.notes.check(
        f"KEDA reads NATS's monitoring port, and Oxherd connects as a client, {where}. "
        "If the server needs credentials or TLS, add them to the connection"
    )
    if trigger.value("account", "accountID") not in (None, "$G"):
        trigger.notes.to_do("give the connection the credentials of a user of that account", field="account")
    settings = {"provision": False, "stream": trigger.required("stream")}
    url = url_of(f"{own.scheme if own else 'nats'}://", host, (own and _port_of(own)) or ":4222")
    server = Server("nats", url, settings)
    return Queue(server, [trigger.required("consumer")], trigger.jobs_per_pod("lagThreshold", default=10))
