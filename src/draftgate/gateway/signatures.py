"""What a command must know of passkeys, found within its transaction."""

from msgspec.structs import replace

from draftgate.core.action import Action
from draftgate.core.commands import Authorize, BreakGlass, Request, Resolve
from draftgate.core.passkeys import Signature, Statement, Unsound
from draftgate.errors import PasskeyRefused
from draftgate.identity import keyrings
from draftgate.store.batch import Batch


def signed(batch: Batch, url: str, action: Action, request: Request, answer: str | None) -> Request:
    """The request, with what comes of its assertion. The transition function judges that."""
    if not answer:
        return request
    name = request.by.name
    match request:
        case BreakGlass(digest=digest):
            statement = Statement("break_glass", batch.tenant, name, digest)
        case Authorize(digest=digest):
            statement = Statement("approve", batch.tenant, name, digest)
        case Resolve(outcome="did_not_happen"):
            statement = Statement("did_not_happen", batch.tenant, name, action.digest)
        case _:
            return request
    signature: Signature | Unsound
    try:
        signature = keyrings.accept(batch, url, name, statement, answer)
    except PasskeyRefused as refusal:
        signature = Unsound(refusal.detail)
    return replace(request, signature=signature)


def passkeys_behind(batch: Batch, action: Action) -> dict[str, list[str]]:
    rings = (keyrings.keyring_of(batch, name) for name in action.signers)
    return {ring.name: [passkey.id for passkey in ring.passkeys] for ring in rings}
