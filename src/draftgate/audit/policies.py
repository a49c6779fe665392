"""Keeping the text of each policy version, and recording when a tool's changes."""

from collections.abc import Iterable

from draftgate.core.action import Event
from draftgate.core.policy import Policy
from draftgate.store.batch import Batch


def keep_text(batch: Batch, policy: Policy) -> None:
    """Its version is the digest of this text, so anybody can check the one by the other."""
    if batch.policies.get(policy.version) is None:
        batch.policies.put(policy.version, policy.text)


def note_versions(batch: Batch, served: Iterable[Policy]) -> None:
    policies = {f"tool {policy.tool.name}": policy for policy in served}
    batch.policies.expect([*policies, *(policy.version for policy in policies.values())])
    for key, policy in policies.items():
        keep_text(batch, policy)
        if (previous := batch.policies.get(key)) != policy.version:
            batch.policies.put(key, policy.version)
            data = {"tool": policy.tool.name, "policy_version": policy.version}
            batch.record([Event("policy_adopted", data=data | {"previous": previous})])
