"""One ScaledObject or ScaledJob becomes one Worker, and the QueueServer that it needs."""

from collections.abc import Collection
from dataclasses import dataclass, field

from oxherd_cli.keda.environment import Neighbours
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.leftovers import report_leftovers
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.scaled_job import convert_scaled_job
from oxherd_cli.keda.scaled_object import convert_scaled_object
from oxherd_cli.keda.server import Server
from oxherd_cli.keda.sources import Catalog, Found

_CONVERTERS = {"ScaledObject": convert_scaled_object, "ScaledJob": convert_scaled_job}
# What Kubernetes, kubectl and KEDA write on an object themselves.
_WRITTEN_BY_TOOLS = ("kubectl.kubernetes.io/last-applied-configuration", "scaledobject.keda.sh/name")


@dataclass
class Conversion:
    source: Found
    namespace: str
    notes: Notes = field(default_factory=Notes)
    server: Server | None = None
    worker: Json = field(default_factory=dict)
    """The Worker's spec. It is empty if the object has no equivalent."""


def convert(source: Found, catalog: Catalog, namespace: str, frameworks: Collection[str]) -> Conversion:
    namespace, notes, body = source.namespace or namespace, Notes(), Fields(source.body)
    try:
        metadata, spec = body.child("metadata"), body.child("spec")
        _check_identity(source, body)
        neighbours = Neighbours(catalog, namespace, source.file)
        server, worker = _CONVERTERS[source.kind](metadata, spec, neighbours, frameworks, notes)
        _report_the_rest(metadata, spec, notes)
    except Unconvertible as error:
        notes = notes.only_dropped()
        notes.dropped("", str(error))
        return Conversion(source, namespace, notes)
    return Conversion(source, namespace, notes, server, worker)


def _check_identity(source: Found, body: Fields) -> None:
    if source.kind not in _CONVERTERS:
        raise Unconvertible("its kind is not ScaledObject, ScaledJob or one of the kinds of authentication")
    if body.raw("apiVersion") == "keda.k8s.io/v1alpha1":
        raise Unconvertible("it is in the format of KEDA 1, and only that of KEDA 2 (keda.sh) is read")
    metadata = body.child("metadata")
    metadata.object_name("name")
    if "namespace" in metadata:
        metadata.object_name("namespace")


def _report_the_rest(metadata: Fields, spec: Fields, notes: Notes) -> None:
    annotations, labels = metadata.child("annotations"), metadata.child("labels")
    for each in (annotations, labels):
        each.skip(*_WRITTEN_BY_TOOLS)
    report_leftovers([*spec.unread(), *annotations.unread(), *[labels.path] * any(labels.unread())], notes)
