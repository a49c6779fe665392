"""What an admin sees of people and tokens through a door."""

from typing import NamedTuple

from draftgate.core.passkeys import Passkey
from draftgate.core.people import Caller, Principal, Token
from draftgate.identity import tokens
from draftgate.identity.administration import Administration
from draftgate.identity.people import require_admin
from draftgate.store.batch import Batch


class Member(NamedTuple):
    principal: Principal
    passkeys: list[Passkey]


class Roster(Administration):
    async def members(self, caller: Caller) -> list[Member]:
        """The tenant's people and agents, by name."""

        def job(batch: Batch) -> list[Member]:
            require_admin(batch, caller)
            held = {ring.name: [*ring.passkeys] for ring in batch.keyrings.all().values()}
            everyone = batch.principals.all()
            return [Member(one, held.get(one.name, [])) for _, one in sorted(everyone.items())]

        return await self._store.search(caller.tenant, job)

    async def tokens(self, caller: Caller) -> list[Token]:
        def job(batch: Batch) -> list[Token]:
            require_admin(batch, caller)
            return tokens.listed(batch)

        return await self._store.search(caller.tenant, job)

    async def revoke_token(self, caller: Caller, token_id: str) -> Token:
        return await self._store.write(
            caller.tenant,
            lambda batch: tokens.revoke(batch, token_id, require_admin(batch, caller).name),
        )
