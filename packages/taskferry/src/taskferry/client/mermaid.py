"""Drawing a workflow as Mermaid text."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from taskferry.model.state import State

K = TypeVar("K", bound=Hashable)

_COLOURS = {
    State.RUNNING: "#bfdbfe",
    State.SUCCEEDED: "#bbf7d0",
    State.FAILED: "#fecaca",
    State.CANCELLED: "#fde68a",
    State.EXPIRED: "#fde68a",
    State.SKIPPED: "#e5e7eb",
}


def flowchart(nodes: Mapping[K, tuple[str, State | None]], edges: Iterable[tuple[K, K]]) -> str:
    """`nodes` gives each step's title and state, and `edges` are pairs of child and parent."""
    names = {key: f"step{number}" for number, key in enumerate(nodes, 1)}
    lines = ["flowchart LR"]
    for key, (title, state) in nodes.items():
        text = _escape(title) + (f"<br>{state}" if state else "")
        lines.append(f'    {names[key]}["{text}"]' + (f":::{state}" if state in _COLOURS else ""))
    lines += [
        f"    {names[parent]} --> {names[child]}"
        for child, parent in edges
        if parent in names and child in names
    ]
    shown = {state for _, state in nodes.values()}
    lines += [
        f"    classDef {state} fill:{colour},color:#111"
        for state, colour in _COLOURS.items()
        if state in shown
    ]
    return "\n".join(lines) + "\n"


def _escape(title: str) -> str:
    return "".join(c if c.isalnum() or c in " .:_-/," else f"#{ord(c)};" for c in title)
