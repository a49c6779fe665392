"""The pack for mcp-server-git."""

from draftgate import Pack
from draftgate.packs.git import branches, commits, staging
from draftgate.packs.git.steps import drafting, verifying

pack = Pack()

for name in ("status", "diff_unstaged", "diff_staged", "diff", "log", "show", "branch"):
    pack.tool(f"git_{name}", effect="read", risk="low")

commit = pack.tool("git_commit", effect="reversible", risk="medium")
commit.draft(drafting(commits.plan_commit))
commit.verify(verifying(commits.verify_commit))

# Both of these can drop a version of a file that exists only in the index.
add = pack.tool("git_add", effect="irreversible", risk="low", idempotent=True)
add.draft(drafting(staging.plan_add))
add.verify(verifying(staging.verify_index))

reset = pack.tool("git_reset", effect="irreversible", risk="medium", idempotent=True)
reset.draft(drafting(staging.plan_reset))
reset.verify(verifying(staging.verify_index))

create = pack.tool("git_create_branch", effect="reversible", risk="low")
create.draft(drafting(branches.plan_branch))
create.verify(verifying(branches.verify_branch))

checkout = pack.tool("git_checkout", effect="reversible", risk="medium")
checkout.draft(drafting(branches.plan_checkout))
checkout.verify(verifying(branches.verify_checkout))
