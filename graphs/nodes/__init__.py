"""The nodes and the routes that methods are built from."""

from eqsmith.graphs.nodes.dialogue import after_reply, analyse, call_tool, propose, reflect
from eqsmith.graphs.nodes.evolution import fit, pick_operator, register, select_parent, survey
from eqsmith.graphs.nodes.finishing import finish, next_round

__all__ = [
    "after_reply",
    "analyse",
    "call_tool",
    "finish",
    "fit",
    "next_round",
    "pick_operator",
    "propose",
    "reflect",
    "register",
    "select_parent",
    "survey",
]
