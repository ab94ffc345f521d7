"""The site leaves nothing out."""

import re
from pathlib import Path

import boxops

ROOT = Path(__file__).parents[1]


def test_every_public_name_is_listed_once():
    pages = (ROOT / "docs/api").glob("*.md")
    listed = [name for page in pages for name in re.findall(r"::: (\S+)", page.read_text("utf-8"))]
    # A head that shares its module's name is listed as `heads.ssd.ssd`.
    listed = [re.sub(r"(\.\w+)\1$", r"\1", name) for name in listed]
    modules = boxops, boxops.heads, boxops.dropin
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    unlisted = {f"boxops.{name}" for name in ("heads", "dropin", "BACKGROUND", "IGNORE")}
    assert sorted(listed) == sorted(public - unlisted)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    pages = (page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md"))
    assert sorted(listed) == sorted(pages)
