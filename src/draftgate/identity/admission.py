"""Whom a provider's account is here, and which roles its groups give, within a transaction.

1. An account that is linked is that person, whatever its address is now.
2. Otherwise a verified address finds the one person who has it, if they have no account yet.
3. Otherwise, with `adds_people`, a member of a listed group is added under that address.

Nobody else gets in. 3 is off by default because it would give a person who is already here,
without an address, a second name, and so a second vote.
"""

from dataclasses import replace
from typing import NamedTuple

from draftgate.canonical import fold
from draftgate.config.sign_in import SignIn
from draftgate.core.people import Account, Principal, check_email, check_name, is_same_email
from draftgate.errors import SignInRefused
from draftgate.identity import links, people
from draftgate.languages import N_
from draftgate.store.batch import Batch

_STRANGER = N_("Your account has no access to this inbox.")
_UNVERIFIED = N_("Your account is not known here, and the provider has not verified its address.")
_TAKEN = N_("Your mail address is already in use here, and cannot be linked to this account.")


class Claims(NamedTuple):
    """What the provider vouches for."""

    account: Account
    email: str | None
    """Only if it is verified."""
    groups: list[str]
    authenticated_at: float | None = None


def admit(batch: Batch, settings: SignIn, claims: Claims) -> Principal:
    given = {role for group in claims.groups for role in settings.groups.get(group, ())}
    person = links.linked(batch, claims.account) or _find(batch, settings, claims, bool(given))
    if not person.active:
        raise SignInRefused(people.DISABLED)
    links.link(batch, claims.account, person)
    by_hand = {*person.roles} - {*person.from_groups}
    roles, from_groups = tuple(sorted(by_hand | given)), tuple(sorted(given - by_hand))
    until = batch.now + settings.roles_last if from_groups else None
    renewed = replace(person, roles=roles, from_groups=from_groups, groups_until=until)
    batch.principals.put(fold(person.name), renewed)  # a renewal's event is the session's
    return people.update(batch, person, renewed)


def _find(batch: Batch, settings: SignIn, claims: Claims, is_member: bool) -> Principal:
    if not (email := claims.email):
        raise SignInRefused(_UNVERIFIED)
    batch.flush()
    everyone = batch.principals.all().values()
    if holders := [one for one in everyone if one.email and is_same_email(one.email, email)]:
        if holders[1:] or links.has_account_at(batch, holders[0].name, settings.issuer):
            raise SignInRefused(_TAKEN)
        return holders[0]
    if not (settings.adds_people and is_member):
        raise SignInRefused(_STRANGER)
    try:
        name = check_name(check_email(email))
    except ValueError:
        raise SignInRefused(_STRANGER) from None
    # An address that is spelled almost as someone's is no proof of being them, nor of not.
    if fold(name) in {fold(text) for one in everyone for text in (one.name, one.email) if text}:
        raise SignInRefused(_TAKEN)
    return people.enrol(batch, Principal(name, "person", email=email))
