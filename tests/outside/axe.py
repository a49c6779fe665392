"""Checks a Playwright page with axe-core. Without it, the `outside` fixture skips the test."""

from support.outside import FOLDER

_RUN = """async () => {
  const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"];
  const found = await axe.run({runOnly: tags, preload: false, resultTypes: ["violations"]});
  return found.violations.flatMap(rule => rule.nodes.map(
    node => `${rule.id} at ${node.target}: ${node.failureSummary}`));
}"""


async def violations(page):
    """Of WCAG 2.2 AA and axe's best practices, in both themes. The page needs JavaScript on."""
    # Evaluated, because the inbox's policy would refuse a script element.
    await page.evaluate((FOLDER / "node_modules/axe-core/axe.min.js").read_text())
    found = []
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        found += [f"{page.url} ({scheme}): {one}" for one in await page.evaluate(_RUN)]
    return found
