"""A passkey in software. Like one that is synced between devices, it never counts signatures."""

import json
import secrets
from hashlib import sha256
from urllib.parse import urlsplit

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from webauthn.helpers import bytes_to_base64url as spelled

PRESENT, VERIFIED, ATTESTED = 1, 4, 64


class Authenticator:
    def __init__(self, world, caller):
        self.world, self.caller = world, caller
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._id = secrets.token_bytes(16)

    def create(self, options, flags=PRESENT | VERIFIED, origin=None):
        self.handle = options["user"]["id"]
        point = self._key.public_key().public_numbers()
        key = cbor2.dumps({1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)})
        data = _data(options["rp"]["id"], flags | ATTESTED) + bytes(16) + b"\0\x10" + self._id + key
        return self._answer(
            clientDataJSON=self._client_data("create", options, origin),
            attestationObject=cbor2.dumps({"fmt": "none", "attStmt": {}, "authData": data}),
        )

    def get(self, options, flags=PRESENT | VERIFIED, origin=None, **said):
        client = self._client_data("get", options, origin, **said)
        data = _data(options["rpId"], flags)
        signature = self._key.sign(data + sha256(client).digest(), ec.ECDSA(hashes.SHA256()))
        return self._answer(clientDataJSON=client, authenticatorData=data, signature=signature)

    async def enrol(self, secret=None):
        passkeys = self.world.gateway.passkeys
        secret = secret or await passkeys.link(self.caller.name, tenant=self.caller.tenant)
        answer = self.create(await passkeys.options_to_enrol(secret))
        self.id = (await passkeys.enrol(secret, answer, "phone")).id
        return self

    async def sign(self, action, verb="approve", **how):
        passkeys = self.world.gateway.passkeys
        return self.get(await passkeys.options_to_decide(self.caller, verb, action.digest), **how)

    async def approve(self, action, answer=None):
        answer = answer or await self.sign(action)
        gateway = self.world.gateway
        await gateway.approve(self.caller, action.id, digest=action.digest, passkey=answer)
        await gateway.drain()
        return await gateway.get(self.caller, action.id)

    async def sign_in(self):
        passkeys = self.world.gateway.passkeys
        return await passkeys.sign_in(self.get(await passkeys.options_to_sign_in()))

    async def remove(self):
        await self.world.gateway.passkeys.remove(self.caller.name, self.id, by=self.caller)

    def _client_data(self, kind, options, origin, **more):
        origin = origin or "{}://{}".format(*urlsplit(self.world.gateway.url))
        said = {"type": f"webauthn.{kind}", "challenge": options["challenge"], "origin": origin}
        return json.dumps(said | more).encode()

    def _answer(self, **response):
        response = {name: spelled(one) for name, one in response.items()}
        ids = dict.fromkeys(("id", "rawId"), spelled(self._id))
        return json.dumps(
            ids | {"type": "public-key", "response": response | {"userHandle": self.handle}}
        )


async def enrolled(world, caller):
    return await Authenticator(world, caller).enrol()


def _data(site, flags):
    return sha256(site.encode()).digest() + bytes([flags]) + bytes(4)
