"""A proxy in front of moto, which adds what AWS documents and moto lacks: rights, and STS's AssumeRole."""

import contextlib
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

_ASSUMED = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>{key}</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey><SessionToken>dummy</SessionToken>
<Expiration>{expiration:%Y-%m-%dT%H:%M:%SZ}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"""
_REFUSED = "<ErrorResponse><Error><Code>{}</Code><Message>{}</Message></Error></ErrorResponse>"


class Gate:
    def __init__(self, server, http):
        self._server, self._http, self.url = server, http, None
        self.calls = []
        """Each is an access key's id, an action and its parameters."""
        self.allows = lambda action, queue: True
        self.refusal = lambda action, queue: None
        """A status, a code and a message."""
        self.edit = lambda answer: None
        self.role_lasts = timedelta(hours=1)

    def settings(self, **fields):
        options = {"endpoint": self.url, "stsEndpoint": self.url, **fields.pop("options", {})}
        return self._server.settings(options=options, **fields)

    def parameters(self, action):
        return [parameters for _, each, parameters in self.calls if each == action]

    async def answer(self, request):
        body, key = await request.read(), re.search("Credential=(.+?)/", request.headers["Authorization"])[1]
        if "X-Amz-Target" not in request.headers:
            return self._assume(key, dict(parse_qsl(body.decode())), request.headers["Authorization"])
        action, parameters = request.headers["X-Amz-Target"].partition(".")[2], json.loads(body)
        self.calls.append((key, action, parameters))
        queue = parameters.get("QueueName") or parameters["QueueUrl"].rpartition("/")[2]
        refusal = self.refusal(action, queue)
        rights = [action.removesuffix("Batch"), *(["TagQueue"] if "tags" in parameters else [])]
        if not all(self.allows(right, queue) for right in rights):
            refusal = 403, "AccessDenied", "no identity-based policy allows the action"
        if refusal:
            return web.json_response({"__type": refusal[1], "message": refusal[2]}, status=refusal[0])
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type", "X-Amz-Target")}
        async with self._http.post(self._server.endpoint, data=body, headers=headers) as response:
            answer = json.loads(await response.read() or "{}")
        self.edit(answer)
        return web.json_response(answer, status=response.status)

    def _assume(self, key, parameters, signature):
        self.calls.append((key, "AssumeRole", parameters))
        if refusal := self.refusal("AssumeRole", None):
            status, code, message = refusal
            return web.Response(text=_REFUSED.format(code, message or signature), status=status)
        key = f"role-{len(self.parameters('AssumeRole'))}"
        return web.Response(text=_ASSUMED.format(key=key, expiration=datetime.now(UTC) + self.role_lasts))


@contextlib.asynccontextmanager
async def gate_before(server):
    async with aiohttp.ClientSession() as http:
        gate, application = Gate(server, http), web.Application()
        application.router.add_post("/", gate.answer)
        async with TestServer(application, host="127.0.0.1") as listener:
            gate.url = f"http://127.0.0.1:{listener.port}"
            yield gate
