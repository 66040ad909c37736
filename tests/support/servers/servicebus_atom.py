"""The management API of the Service Bus stand-in: entities as ATOM entries."""

from xml.etree import ElementTree
from xml.sax.saxutils import escape

from aiohttp import web

from tests.support.servers.servicebus_entities import RIGHTS, Entity, signer

ATOM = "http://www.w3.org/2005/Atom"
CONNECT = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"
COUNTS = "http://schemas.microsoft.com/netservices/2011/06/servicebus"
IMMUTABLE = ("RequiresSession", "RequiresDuplicateDetection")


def _xml(text, status=200):
    return web.Response(text=text, status=status, content_type="application/atom+xml")


def _error(status):
    return _xml(f"<Error><Code>{status}</Code><Detail>Refused.</Detail></Error>", status)


def _entry(name, entity, status=200):
    described = entity.description | {"CreatedAt": entity.created_at.isoformat()}
    if entity.kind == "Topic":
        described["SubscriptionCount"] = str(len(entity.subscriptions))
    fields = "".join(f"<{field}>{escape(value)}</{field}>" for field, value in described.items())
    counts = "".join(f"<c:{field}>{value}</c:{field}>" for field, value in entity.counts().items())
    return _xml(
        f'<entry xmlns="{ATOM}"><title type="text">{name}</title><content type="application/xml">'
        f'<{entity.kind}Description xmlns="{CONNECT}">{fields}'
        f'<CountDetails xmlns:c="{COUNTS}">{counts}</CountDetails>'
        f"</{entity.kind}Description></content></entry>",
        status,
    )


class AtomApi:
    def __init__(self, entities):
        self._entities = entities
        self.calls = []
        self.faults = []
        """The statuses with which the next calls are refused."""

    async def answer(self, request):
        self.calls.append((request.method, request.path))
        body = await request.read()
        key = signer(request.headers.get("Authorization", ""))
        if "Manage" not in RIGHTS.get(key, ()):
            return _error(401)
        if self.faults:
            return _error(self.faults.pop(0))
        holder, name = self._entities.place(request.path)
        if holder is None:
            return _error(404)
        if request.method == "PUT":
            return self._put(holder, name, body, is_update="If-Match" in request.headers)
        if name not in holder:
            # Azure answers for an absent queue with an empty feed.
            is_feed = request.method == "GET" and request.path.count("/") == 1
            return _xml(f'<feed xmlns="{ATOM}"><title>Services</title></feed>') if is_feed else _error(404)
        if request.method == "DELETE":
            holder.pop(name).is_deleted = True
            return web.Response()
        return _entry(name, holder[name])

    def _put(self, holder, name, body, is_update):
        described = ElementTree.fromstring(body).find(f"{{{ATOM}}}content")[0]
        fields = {each.tag.partition("}")[2]: each.text for each in described if each.text}
        fields.pop("CreatedAt", None)  # it cannot be written
        if is_update != (name in holder):
            return _error(404 if is_update else 409)
        if not is_update:
            holder[name] = Entity(described.tag.partition("}")[2].removesuffix("Description"), fields)
            return _entry(name, holder[name], 201)
        known = holder[name].description
        if any(fields.get(field, "false") != known.get(field, "false") for field in IMMUTABLE):
            return _error(400)
        known.update(fields)
        return _entry(name, holder[name])
