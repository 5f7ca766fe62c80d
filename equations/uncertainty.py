"""How well the data determine an equation's constants."""

import numpy as np

from eqsmith.equations.kernel import Array
from eqsmith.equations.program import Program, Rows
from eqsmith.equations.tree import Node

_CHUNK = 20_000
IDLE = 1e-5  # of the largest effect that a relative change in the constants has


def standard_errors(program: Program, rows: Rows) -> Array:
    """Scaled by the residuals. A constant that the data leave open gets a huge one."""
    return errors_and_steps(program, rows)[0]


def needs_all_constants(node: Node, rows: Rows) -> bool:
    """False if one is at zero, or the form only reaches its curve in a limit."""
    program = Program(node, rows.names)
    effects = program.sweep(rows.X)[1][: len(program.leaves)] * program.start[:, None] * rows.w
    sizes = np.linalg.svd(np.nan_to_num(effects), compute_uv=False)
    return bool(sizes.min(initial=np.inf) > IDLE * sizes.max(initial=0))


def errors_and_steps(program: Program, rows: Rows) -> tuple[Array, Array]:
    """Each constant's standard error, and the step in it that moves the fit by the rows' spread."""
    count = len(program.leaves)
    triangle, squares = np.zeros((count, count)), 0.0
    with np.errstate(all="ignore"):
        for first in range(0, len(rows), _CHUNK):
            part = rows.take(slice(first, first + _CHUNK))
            values, slopes = program.sweep(part.X)
            jacobian = np.nan_to_num(slopes[:count] * part.w, posinf=0, neginf=0)
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, jacobian.T]), mode="r"))
            squares += float(np.sum(((part.y - values[-1]) * part.w) ** 2))
        lengths = np.hypot.reduce(triangle, axis=0, initial=0.0) + 1e-300
        _, sizes, directions = np.linalg.svd(np.nan_to_num(triangle / lengths))
        spread = np.linalg.norm(directions.T / np.maximum(sizes, 1e-15), axis=1) / lengths
        variance = squares / (len(rows) - count) if len(rows) > count else np.inf
        return spread * np.sqrt(variance), np.sqrt(rows.spread()) / lengths
