"""Writes capabilities.md from the table that routes calls: `python docs/capabilities.py`."""

from pathlib import Path

from boxops._dispatch.capabilities import ANY_FORMAT, CAPABILITIES, UPRIGHT, WITHOUT_ANGLES

INTRODUCTION = """\
# What each function takes, and where it runs

*Geometry* is arithmetic on whole arrays. A *selection* function branches on values. The
[backends](backends.md) page says where each kind runs for each kind of array. Rotated boxes have no
CUDA kernels. For the last columns, see [compiled graphs](graphs.md) and [Dask](scenes.md#dask).

| functions | kind | `fmt` | batch | gradient | CUDA kernels | torch graphs | JAX graphs | Dask |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |
"""


def in_jax(row):
    if row.traced or not row.needs_values:
        return "if padded" if row.rows == "kept" else "yes"
    return "callback" if row.rows == "anchors" else ""


def cells(row):
    return (
        "selection" if row.needs_values else "geometry",
        {(): "", UPRIGHT: "upright", WITHOUT_ANGLES: "without angles", ANY_FORMAT: "any"}[
            row.formats
        ],
        *("yes" * has for has in (row.batch, row.gradient, row.cuda)),
        "yes" if not row.needs_values else "operator" if row.rows else "",
        in_jax(row),
        "lazy" if row.lazy else "lazy for a batch" if row.image_axes else "computed",
    )


def page():
    groups = {}
    for name, row in CAPABILITIES.items():
        groups.setdefault(cells(row), []).append(f"`{name}`")
    rows = (f"| {', '.join(names)} | {' | '.join(row)} |\n" for row, names in groups.items())
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8")
