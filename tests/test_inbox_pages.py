"""What the inbox's pages say. `test_inbox_browser` has what people see."""

import re
from html import unescape

import pytest
from answering_server import CONFIG, FAILURE
from changing import EDITED, SOURCE, propose_changes
from visiting import buttons, listed, words
from world import FINANCE_2

# Reading


async def test_the_page_shows_the_whole_action(world, visit):
    world.shop.order(200_000)
    await world.refund(run_id="shared")
    action = await world.propose(
        "refund", {"order_id": "order-1"}, rationale="Charged twice.", run_id="shared"
    )
    await world.gateway.approve(FINANCE_2, action.id, digest=action.digest, note="Looks right.")
    shown = words(await (await visit("finance-1")).open(action))
    for part in [
        "High risk Cannot be undone 30 min left Refund 2000.00 EUR for ORDER-1",
        "200000 set by the tool",
        '"ORDER-1" The agent sent "order-1"',
        'Before"paid" After"refunded"',
        "order:ORDER-1",
        "the payment provider",
        "the whole order is paid back",
        "not verified Charged twice.",
        "large refunds 1 of 2 Needs 2 people with the role finance.",
        "Looks right.",
        action.digest,
    ]:
        assert part in shown
    assert shown.count("Approval requested") == 1


async def test_nothing_is_cut_or_rounded_and_the_buttons_come_last(world, visit):
    await world.restart("limits.values = 1_000_000")
    body = "&" * 2_000_000 + "the end"
    extra = {"amount": 2**70 + 1, "rows": list(range(200_000)), "zz": "last@example.com"}
    action = await world.propose("mail.send", {"to": "a@example.com", "body": body, "extra": extra})
    page = await (await visit("finance-1")).open(action)
    readable = unescape(page.text.partition('id="exact"')[0])
    for part in (body, str(2**70 + 1), "199999]", "last@example.com"):
        assert part in readable
    assert readable.index("a@example.com") < readable.index(body)
    assert page.text.index('value="approve"') > page.text.rindex("last@example.com")


@pytest.mark.parametrize("start", ["pay ", ""])
async def test_a_right_to_left_name_cannot_reorder_the_numbers_after_it(world, visit, start):
    action = await world.propose("mail.send", {"to": "a", "body": f"{start}أحمد 100 200"})
    page = await (await visit("finance-1")).open(action)
    assert page.text.count(f"{start}<bdi>أحمد</bdi> 100 200") == 2  # readable, and in the JSON


async def test_a_million_blank_lines_do_not_make_a_page_too_tall_to_draw(world, visit):
    action = await world.propose("mail.send", {"to": "a", "body": "\n" * 1_000_000 + "the end"})
    page = await (await visit("finance-1")).open(action)
    assert page.text.count("\n") < 1000
    assert page.text.count(r"\n" * 1_000_000 + "the end") == 2


# Changes


async def test_a_diff_comes_first_and_the_whole_text_is_folded(world, visit):
    changes = ("limits.py", SOURCE, EDITED), ("mode", "644", "755")
    action = await propose_changes(world, *changes, content=EDITED)
    page = await (await visit("finance-1")).open(action)
    in_the_open = re.sub("</summary>.*?</details>", "", page.text, flags=re.DOTALL)
    assert in_the_open.count("limit_") == 8
    assert in_the_open.index("1<ins>9</ins>000") < in_the_open.index('id="parameters"')
    assert EDITED in page.text and 'Before"644" After"755"' in words(page)
    assert "approve" in buttons(page)


async def test_a_parameter_that_is_not_quite_the_new_text_stays_in_the_open(world, visit):
    action = await propose_changes(world, ("limits.py", SOURCE, EDITED), content=EDITED + " ")
    page = await (await visit("finance-1")).open(action)
    assert EDITED in page.text.partition("<main")[2].partition("<details")[0]


async def test_a_long_diff_loses_no_line_between_its_stretches(world, visit):
    action = await propose_changes(world, ("limits.py", None, SOURCE))
    page = await (await visit("finance-1")).open(action)
    assert re.findall("<code>(limit_.*?)</code>", page.text) == SOURCE.splitlines()


async def test_content_cannot_pass_for_a_part_of_the_diff(world, visit):
    forged = '</code></div><div class="removed"><del>x</del><p>9 unchanged lines</p>\n'
    action = await propose_changes(world, (forged, "a\n", f"a\n{forged}"))
    page = await (await visit("finance-1")).open(action)
    assert re.findall('<div class="(same|added|removed)">', page.text) == ["same", "added"]
    assert "<del>" not in page.text and words(page).count(forged.strip()) == 2


async def test_nested_texts_read_as_text_however_long_or_deep(world, visit):
    edits = [{"oldText": SOURCE, "newText": EDITED}, {"a": {"b": {"c": "deep\ndown"}}}]
    action = await propose_changes(world, edits=edits)
    page = await (await visit("finance-1")).open(action)
    in_the_open = page.text.partition("<main")[2].partition("<details")[0]
    assert SOURCE in in_the_open and EDITED in in_the_open and "deep\ndown" in in_the_open


@pytest.mark.parametrize("before", [None, {"bytes": 5}])
async def test_a_change_too_tall_to_draw_cannot_be_approved_from_its_page(world, visit, before):
    action = await propose_changes(world, ("tall", before, "\n" * 600_000), ("small", "a\n", "b\n"))
    page = await (await visit("finance-1")).open(action)
    assert buttons(page) == ["reject"]
    assert f"draftgate approve {action.id}" in words(page)
    assert "<code>b</code>" in page.text


async def test_a_row_says_where_an_edit_begins(world, visit):
    await propose_changes(world, ("limits.py", SOURCE.replace("\n", "\r\n"), EDITED))
    assert "at line 1000" in words(await (await visit("finance-1")).get("/"))


async def test_reads_are_just_done_and_do_not_crowd_out_writes(world, visit):
    write, person = await world.approve(await world.refund()), await visit("admin")
    for _ in range(30):
        read = await world.get(await world.propose("order.get", write.input), wait=10)
    assert listed(await person.get("/lists/history")) == [write.id]
    page = words(await person.open(read))
    assert "Done" in page and "not verified" not in page


# Upstreams


async def test_an_upstreams_answer_is_shown_block_by_block(world, visit):
    await world.restart(CONFIG)
    blocks = [
        {"type": "text", "text": "one\n<b>two"},
        {"type": "image", "mimeType": "image/png", "data": "QUJD" * 1000 + "QQ=="},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "QUJD"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]
    action = await world.propose("answer", {"content": blocks, "structuredContent": {"rows": 2}})
    await world.approve(action)
    page = await (await visit("finance-1")).open(action)
    outcome = words(page).partition("Outcome")[2].partition("Parameters")[0]
    assert outcome.strip() == (
        "Textone <b>two Imageimage/png, 3,001 bytes Resourcefile:///a, 3 bytes "
        "Linkfile:///b Structuredrows2"
    )
    assert "MCP serverbooks" in words(page) and "Done, not verified" in words(page)


@pytest.mark.parametrize(
    "answer, settings, shown",
    [
        (FAILURE, "", "Timed out. <b>⟨U+001B⟩"),
        ({"error": {"code": -32603, "message": "No disk"}}, "", "No disk (code -32603)"),
        (FAILURE, "limits.result_bytes = 10", "was not kept"),
    ],
)
async def test_an_error_answer_never_looks_done_and_a_repeat_warns(
    world, visit, answer, settings, shown
):
    await world.restart(CONFIG + settings)
    first = await world.approve(await world.propose("answer", answer))
    again, person = await world.propose("answer", answer), await visit("finance-1")
    queue, page = await person.get("/lists/history"), await person.open(first)
    for seen in (words(queue).partition("Apply")[2], words(page)):
        assert "Answered with an error" in seen and "Done" not in seen
    assert shown in words(page) and "Likely duplicate" in words(queue)

    page = await person.open(again)
    assert "may do the same thing twice" in words(page) and "approve" in buttons(page)
    assert listed(page, "repeats") == [first.id]
