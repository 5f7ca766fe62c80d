"""A graph's edges as an SVG picture."""

import html
from collections.abc import Sequence

ROW, WIDTH, CENTRE = 46, 120, 170
_HEAD = """<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>
<marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">
<path d="M0,0 L7,3 L0,6" fill="#66717f"/></marker>"""
_EDGE = '<path d="{path}" fill="none" stroke="#66717f" marker-end="url(#tip)"{dashes}/>'
_BOX = '<rect x="{x}" y="{y}" width="{width}" height="28" rx="6" fill="#e8f0f9" stroke="#2a6fb0"/>'
_LABEL = '<text x="{x}" y="{y}" text-anchor="middle" fill="#1c2430">{name}</text>'


def picture(edges: Sequence[tuple[str, str, bool]]) -> str:
    """Nodes run down the page, with side trips to the right. Conditional edges are dashed."""
    edges = [
        edge for edge in edges if not edge[0].startswith("__") and not edge[1].startswith("__")
    ]
    following = {
        a: [b for source, b, _ in edges if source == a and b != "finish"] for a, _, _ in edges
    }
    order, aside = ["survey"], dict[str, int]()
    while ahead := [name for name in following.get(order[-1], []) if name not in order]:
        onward = [name for name in ahead if set(following.get(name, [])) - {order[-1]}] or ahead
        aside |= {name: len(order) - 1 for name in ahead if name != onward[0]}
        order.append(onward[0])
    order += sorted(
        {name for edge in edges for name in edge[:2]} - {*order, *aside}, key="finish".__eq__
    )
    places = {name: (CENTRE, 24 + ROW * row) for row, name in enumerate(order)}
    places |= {name: (CENTRE + WIDTH + 50, 24 + ROW * row) for name, row in aside.items()}
    parts, half = [], WIDTH // 2
    for a, b, conditional in edges:
        (x, y), (u, v) = places[a], places[b]
        if x != u:
            side = 1 if u > x else -1
            path = f"M{x + side * half},{y - 5 * side} L{u - side * half},{v - 5 * side}"
        elif v - y == ROW:
            path = f"M{x},{y + 14} L{u},{v - 14}"
        else:
            bend = x - half - 40 - abs(v - y) // 6
            path = f"M{x - half},{y} C{bend},{y} {bend},{v} {u - half},{v}"
        dashes = ' stroke-dasharray="4 3"' * conditional
        parts.append(_EDGE.format(path=path, dashes=dashes))
    for name, (x, y) in places.items():
        parts.append(_BOX.format(x=x - half, y=y - 14, width=WIDTH))
        parts.append(_LABEL.format(x=x, y=y + 5, name=html.escape(name)))
    head = _HEAD.format(width=CENTRE + 2 * WIDTH, height=ROW * len(order) + 4)
    return "\n".join([head, *parts, "</svg>\n"])
