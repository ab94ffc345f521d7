"""The site's API reference leaves nothing out."""

import re
from pathlib import Path

import boxops


def test_every_public_name_is_listed_once():
    pages = (Path(__file__).parents[1] / "docs/api").glob("*.md")
    listed = [name for page in pages for name in re.findall(r"::: (\S+)", page.read_text("utf-8"))]
    # A head that shares its module's name is listed as `heads.ssd.ssd`.
    listed = [re.sub(r"(\.\w+)\1$", r"\1", name) for name in listed]
    modules = boxops, boxops.heads, boxops.dropin
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    unlisted = {f"boxops.{name}" for name in ("heads", "dropin", "BACKGROUND", "IGNORE")}
    assert sorted(listed) == sorted(public - unlisted)
