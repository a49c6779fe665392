"""The pack for @modelcontextprotocol/server-filesystem."""

from draftgate import Pack
from draftgate.packs.filesystem import contents, folders, reads

pack = Pack()

pack.tool("list_allowed_directories", effect="read", risk="low")
for name, step in {
    "read_file": reads.draft_read,
    "read_text_file": reads.draft_read,
    "read_media_file": reads.draft_read,
    "read_multiple_files": reads.draft_read_many,
    "get_file_info": reads.draft_read,
    "list_directory": reads.draft_read,
    "list_directory_with_sizes": reads.draft_read,
    "directory_tree": reads.draft_walk,
    "search_files": reads.draft_walk,
}.items():
    pack.tool(name, effect="read", risk="low").draft(step)

write = pack.tool("write_file", effect="irreversible", risk="medium", idempotent=True)
write.draft(contents.draft_write)
write.verify(contents.verify_content)

edit = pack.tool("edit_file", effect="irreversible", risk="medium", reads_with={"dryRun": True})
edit.draft(contents.draft_edit)
edit.verify(contents.verify_content)

move = pack.tool("move_file", effect="reversible", risk="medium")
move.draft(folders.draft_move)
move.verify(folders.verify_move)

create = pack.tool("create_directory", effect="reversible", risk="low", idempotent=True)
create.draft(folders.draft_folder)
create.verify(folders.verify_folder)
