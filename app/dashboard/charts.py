"""Lines over time, as SVG that the style sheet colours."""

from collections.abc import Iterable, Sequence
from datetime import date
from xml.etree import ElementTree

import pygal
from markupsafe import Markup

DATE_LABELS = 5  # as many as fit on a phone

type Point = tuple[date, float, str | None]  # with where a click on it leads


def line_chart(label: str, lines: Sequence[Sequence[Point]], including: Iterable[float]) -> Markup:
    """Its scale reaches `including` too. It has no legend, so no crawled text is in it."""
    days = sorted({day.toordinal() for line in lines for day, _, _ in line})
    values = [*including, *(value for line in lines for _, value, _ in line)]
    margin = (max(values) - min(values)) / 10 or max(values) / 10 or 1
    chart = pygal.XY(
        width=480,
        height=230,
        margin=8,
        margin_right=26,
        range=(max(0, min(values) - margin), max(values) + margin),
        min_scale=3,
        max_scale=6,
        show_legend=False,
        truncate_label=-1,
        css=[],
        js=[],
        style=pygal.style.Style(label_font_size=12, major_label_font_size=12),
        x_value_formatter=lambda day: f"{date.fromordinal(round(day)):%d %b}",
        value_formatter=lambda value: f"{round(value, 2):,g}",
    )
    chart.x_labels = days[::-1][:: 1 + (len(days) - 1) // DATE_LABELS]
    for line in lines:
        points = (
            {"value": (day.toordinal(), value), "xlink": href and {"href": href, "target": "_top"}}
            for day, value, href in line
        )
        chart.add("", list(points))
    tree = ElementTree.fromstring(chart.render())
    for parent in list(tree.iter()):
        parent[:] = [one for one in parent if not one.tag.endswith(("}defs", "}title", "}desc"))]
    for node in tree.iter():  # inside HTML, names have no namespaces
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {name.rpartition("}")[2]: value for name, value in node.attrib.items()}
    tree.attrib |= {"class": "chart", "role": "img", "aria-label": label}
    return Markup(ElementTree.tostring(tree, "unicode"))
