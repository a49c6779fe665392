"""What an admin sees of people and tokens through a door, and the tokens that they may make.

No door makes a person's token or sign-in link, with which an admin could vote as anyone. An
agent's token decides which rules match, so where passkeys are in use it takes the admin's.
"""

from collections.abc import Callable
from typing import NamedTuple

from draftgate.config.sign_in import SignIn
from draftgate.core.passkeys import Passkey
from draftgate.core.people import Caller, Principal, Token
from draftgate.identity import keyrings, tokens
from draftgate.identity.administration import Administration, AgentToken
from draftgate.identity.people import require_admin
from draftgate.store import Store
from draftgate.store.batch import Batch


class Member(NamedTuple):
    principal: Principal
    passkeys: list[Passkey]


class Roster(Administration):
    def __init__(
        self,
        store: Store,
        url: Callable[[], str],
        provider: SignIn | None,
        rules_ask_for_passkeys: Callable[[], bool],
    ) -> None:
        super().__init__(store, url, provider)
        self._rules_ask_for_passkeys = rules_ask_for_passkeys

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

    async def create_token(
        self, caller: Caller, wanted: AgentToken, passkey: str | None = None
    ) -> str:
        """Its secret. Raises `PasskeyRequired` if it needs one and has none."""
        is_guarded = bool(passkey) or self._rules_ask_for_passkeys()

        def job(batch: Batch) -> str:
            admin = require_admin(batch, caller).name
            if is_guarded or keyrings.keyring_of(batch, admin).passkeys:
                self._confirm(batch, caller, wanted, passkey)
            return tokens.issue_to_agent(
                batch, wanted.name, wanted.acts_for, wanted.tools, wanted.expires_in, by=admin
            )

        return await self._store.write(caller.tenant, job)

    async def revoke_token(self, caller: Caller, token_id: str) -> Token:
        return await self._store.write(
            caller.tenant,
            lambda batch: tokens.revoke(batch, token_id, require_admin(batch, caller).name),
        )
