"""The compiled core: one register machine that evaluates, differentiates and fits any expression.

It is compiled once and cached, so a new expression costs no compilation. A program is a table of
(operation, first operand, second operand, level), with one register a row. The constants come
first, the linear ones before the others. The level says what a register depends on, so that a fit
recomputes only what changed.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from eqsmith.equations.numerics.compiling import compiled, reordered

Array = NDArray[Any]

CONSTANT, NUMBER, COLUMN, ADD, MULTIPLY, SQUARE, INVERT, POWER, EXP_PRODUCT = range(9)
MIN, MAX, SAME, EXP, SQRT, LOG, LOG10, SIN, COS, TAN, SINH, COSH, TANH = range(9, 22)
ASIN, ACOS, ATAN, ASINH, ACOSH, ATANH, ERF, ABS, STEP, CALLBACK = range(22, 32)
STATIC, NONLINEAR, LINEAR = range(3)
BLOCK = 512  # rows at a time: memory stays flat and the registers stay in cache
RANK_TOLERANCE = 1e-12


@intrinsic
def _call_user_function(_: Any, address: Any, source: Any, out: Any, count: Any, slope: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 4)
        builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate


@compiled
def _value(op: int, x: float, z: float) -> float:
    if op == POWER:
        return x**z
    if op == SIN:
        return math.sin(x)
    if op == COS:
        return math.cos(x)
    if op == LOG:
        return math.log(x)
    if op == SQRT:
        return math.sqrt(x)
    if op == TANH:
        return math.tanh(x)
    if op == ABS:
        return abs(x)
    if op == LOG10:
        return math.log10(x)
    if op == TAN:
        return math.tan(x)
    if op == SINH:
        return math.sinh(x)
    if op == COSH:
        return math.cosh(x)
    if op == ASIN:
        return math.asin(x)
    if op == ACOS:
        return math.acos(x)
    if op == ATAN:
        return math.atan(x)
    if op == ASINH:
        return math.asinh(x)
    if op == ACOSH:
        return math.acosh(x)
    if op == ATANH:
        return math.atanh(x)
    if op == ERF:
        return math.erf(x)
    if op == STEP:
        return 1.0 if x > 0 else 0.0 if x < 0 else x + 0.5
    if op == MIN:
        return x if x < z or x != x else z
    if op == MAX:
        return x if x > z or x != x else z
    return x


@compiled
def _slope(op: int, x: float, z: float, v: float) -> float:
    """The derivative of v = op(x, z) by x."""
    if op == POWER:
        return z * v / x if x != 0 else 0.0
    if op == SIN:
        return math.cos(x)
    if op == COS:
        return -math.sin(x)
    if op == LOG:
        return 1 / x
    if op == SQRT:
        return 0.5 / v
    if op == TANH:
        return 1 - v * v
    if op == ABS:
        return math.copysign(1.0, x)
    if op == LOG10:
        return 1 / (x * math.log(10.0))
    if op == TAN:
        return 1 + v * v
    if op == SINH:
        return math.cosh(x)
    if op == COSH:
        return math.sinh(x)
    if op == ASIN:
        return 1 / math.sqrt(1 - x * x)
    if op == ACOS:
        return -1 / math.sqrt(1 - x * x)
    if op == ATAN:
        return 1 / (1 + x * x)
    if op == ASINH:
        return 1 / math.sqrt(x * x + 1)
    if op == ACOSH:
        return 1 / math.sqrt(x * x - 1)
    if op == ATANH:
        return 1 / (1 - x * x)
    if op == ERF:
        return 2 / math.sqrt(math.pi) * math.exp(-x * x)
    return 1.0 if v == x and op != STEP else 0.0


@compiled
def forward(
    code: Array, numbers: Array, X: Array, first: int, n: int, V: Array, level: int
) -> None:
    """Fill the registers `V` of at least `level` for the `n` rows from `first`."""
    for k in range(code.shape[0]):
        op, a, b = code[k, 0], code[k, 1], code[k, 2]
        if code[k, 3] < level:
            continue
        out = V[k]
        if op <= NUMBER:
            number = numbers[k]
            for i in range(n):
                out[i] = number
            continue
        if op == COLUMN:
            for i in range(n):
                out[i] = X[a, first + i]
            continue
        x = V[a]
        if op == CALLBACK:
            _call_user_function(b, x.ctypes.data, out.ctypes.data, n, 0)
            continue
        z = V[b]
        if op == ADD:
            for i in range(n):
                out[i] = x[i] + z[i]
        elif op == MULTIPLY or op == SQUARE:
            for i in range(n):
                out[i] = x[i] * z[i]
        elif op == INVERT:
            for i in range(n):
                out[i] = 1 / x[i]
        elif op == EXP:
            for i in range(n):
                out[i] = math.exp(x[i])
        elif op == EXP_PRODUCT:
            for i in range(n):
                out[i] = math.exp(x[i] * z[i])
        else:
            for i in range(n):
                out[i] = _value(op, x[i], z[i])


@compiled
def backward(code: Array, n: int, V: Array, A: Array, level: int) -> None:
    """Fill `A` with the derivative of the result by each register of at least `level`."""
    last = code.shape[0] - 1
    for k in range(last + 1):
        if code[k, 3] >= level:
            for i in range(n):
                A[k, i] = 1.0 if k == last else 0.0
    for k in range(last, -1, -1):
        op = code[k, 0]
        if op <= COLUMN or code[k, 3] < level:
            continue
        above, v = A[k], V[k]
        binary = op == ADD or op == MULTIPLY or POWER <= op <= MAX
        for side in range(2 if binary else 1):
            a = code[k, 1 + side]
            if code[a, 3] < level:
                continue
            x, out = V[a], A[a]
            z = V[code[k, 2 - side]] if binary else x
            if op == ADD:
                for i in range(n):
                    out[i] += above[i]
            elif op == MULTIPLY:
                for i in range(n):
                    out[i] += above[i] * z[i]
            elif op == SQUARE:
                for i in range(n):
                    out[i] += 2 * above[i] * x[i]
            elif op == INVERT:
                for i in range(n):
                    out[i] -= above[i] * v[i] * v[i]
            elif op == EXP:
                for i in range(n):
                    out[i] += above[i] * v[i]
            elif op == EXP_PRODUCT:
                for i in range(n):
                    out[i] += above[i] * v[i] * z[i] if v[i] != 0 else 0.0
            elif op == POWER and side == 1:
                for i in range(n):
                    out[i] += above[i] * v[i] * math.log(z[i]) if v[i] != 0 else 0.0
            elif op == CALLBACK:
                _call_user_function(code[k, 2], x.ctypes.data, A[last + 1].ctypes.data, n, 1)
                for i in range(n):
                    out[i] += above[i] * A[last + 1, i]
            else:
                for i in range(n):
                    out[i] += above[i] * _slope(op, x[i], z[i], v[i])


@reordered
def _triangulate(M: Array, count: int, length: int, R: Array) -> None:
    """Modified Gram-Schmidt on the first `count` rows of `M`. A dependent row gets a zero pivot."""
    for j in range(count):
        row = M[j]
        rest = 0.0
        for i in range(length):
            rest += row[i] * row[i]
        unit = 1.0
        if j < count - 1 and not 1e-250 < rest < 1e250:  # as with exp(k*year): squares overflow
            unit, rest = 1e-300, 0.0
            for i in range(length):  # NumPy's max would make each process load SciPy
                unit = abs(row[i]) if abs(row[i]) > unit else unit
            for i in range(length):
                row[i] /= unit
                rest += row[i] * row[i]
        whole = rest
        for k in range(j):
            whole += (R[k, j] / unit) ** 2
        dependent = j < count - 1 and rest <= RANK_TOLERANCE**2 * whole
        size = math.sqrt(rest)
        R[j, j] = 0.0 if dependent else size * unit
        for k in range(j + 1, count):
            R[j, k] = 0.0
            if not dependent:
                other = M[k]
                dot = 0.0
                for i in range(length):
                    dot += row[i] * other[i]
                R[j, k] = dot / size
                dot /= rest
                for i in range(length):
                    other[i] -= dot * row[i]


@compiled
def _substitute(R: Array, count: int, out: Array) -> None:
    for j in range(count - 1, -1, -1):
        total = R[j, count]
        for k in range(j + 1, count):
            total -= R[j, k] * out[k]
        out[j] = total / R[j, j] if R[j, j] != 0 else 0.0


@compiled
def _factor(
    code: Array, numbers: Array, X: Array, y: Array, w: Array, V: Array, A: Array, M: Array,
    R: Array, count: int, stale: int, wanted: int,
) -> None:  # fmt: skip
    """R of the QR factorisation of [weighted Jacobian by the first `count` constants, residual]."""
    last = code.shape[0] - 1
    for first in range(0, len(y), BLOCK):
        n = min(BLOCK, len(y) - first)
        forward(code, numbers, X, first, n, V, stale if len(y) <= BLOCK else np.int64(STATIC))
        backward(code, n, V, A, wanted)
        for j in range(count):
            for i in range(n):
                slope = A[j, i] * w[first + i]
                M[j, i] = slope if slope == slope else 0.0
        for i in range(n):
            M[count, i] = (y[first + i] - V[last, i]) * w[first + i]
        carried = count + 1 if first else 0
        for j in range(carried):
            for k in range(carried):
                M[j, n + k] = R[k, j] if k <= j else 0.0
        _triangulate(M, count + 1, n + carried, R)


@compiled
def descend(
    code: Array, numbers: Array, X: Array, y: Array, w: Array, linear: int, traits: Array,
    starts: Array, iterations: int, tolerance: float, enough: float,
) -> Array:  # fmt: skip
    """Levenberg-Marquardt with variable projection, from each row of `starts`, in place.

    `traits` has a row a constant: lower bound, upper bound, and whether it steps by factors.
    Returns the sum of squares of each start. One at `enough` ends the batch.
    """
    p = starts.shape[1]
    q = p - linear
    width = min(BLOCK, len(y))
    V, A = np.empty((code.shape[0], width)), np.empty((code.shape[0] + 1, width))
    M = np.empty((p + 1, width + 2 * p + 1))
    R, J, S = np.empty((p + 1, p + 1)), np.empty((p + 1, p + 1)), np.empty((p + 1, p + 1))
    step, scale, losses = np.empty(p + 1), np.empty(p + 1), np.empty(starts.shape[0])
    for s in range(len(losses)):
        losses[s] = np.inf
    stale = np.int64(STATIC)
    for s in range(len(losses)):
        best = starts[s]
        for j in range(p):
            numbers[j] = best[j]
            scale[j] = 0.0
        damping, growth = 1e-4, 4.0
        for iteration in range(iterations + 1):
            for j in range(linear):
                numbers[j] = 0.0
            _factor(code, numbers, X, y, w, V, A, M, R, linear, stale, np.int64(LINEAR))
            stale = np.int64(NONLINEAR)
            loss = R[linear, linear] ** 2
            if loss < losses[s]:
                settled = losses[s] - loss < tolerance * loss and damping < 1e-4
                losses[s] = loss
                _substitute(R, linear, numbers)
                for j in range(p):
                    best[j] = numbers[j]
                if q == 0 or iteration == iterations or settled:
                    break
                _factor(code, numbers, X, y, w, V, A, M, J, p, np.int64(LINEAR), stale)
                gain = 0.0
                for j in range(linear, p):
                    gain += J[j, p] ** 2
                    size = 0.0
                    for k in range(j + 1):
                        size += J[k, j] ** 2 * (1.0 if k >= linear else 1e-10)
                    scale[j] = max(0.5 * scale[j], math.sqrt(size))
                if not gain > tolerance * loss:
                    break
                damping, growth = damping / 8, 4.0
            elif iteration == 0 or damping > 1e6:
                break
            else:
                damping, growth = max(damping * growth, 1e-12), growth * 2
            for j in range(q + 1):
                for k in range(2 * q):
                    M[j, k] = J[linear + k, linear + j] if k <= j and k < q else 0.0
            for j in range(q):
                c = linear + j
                pull = 0.0
                for k in range(j + 1):
                    pull += M[j, k] * M[q, k]
                held = best[c] <= traits[c, 0] if pull < 0 else best[c] >= traits[c, 1]
                M[j, q + j] = scale[c] * (1e12 if held else math.sqrt(damping))
            _triangulate(M, q + 1, 2 * q, S)
            _substitute(S, q, step)
            for j in range(q):
                c = linear + j
                by_factor = traits[c, 2] != 0 and best[c] != 0
                moved = best[c] * math.exp(step[j] / best[c]) if by_factor else best[c] + step[j]
                numbers[c] = min(max(moved, traits[c, 0]), traits[c, 1])
        if losses[s] <= enough:
            break
    return losses


@reordered
def add_farthest(points: Array, chosen: Array, count: int) -> None:
    """Mark `count` more points as chosen, each as far as can be from those before it."""
    distance = np.empty(len(points))
    for i in range(len(points)):
        distance[i] = np.inf
    newest = 0
    for _ in range(count):
        farthest, most = 0, -1.0
        for i in range(len(points)):
            gap = 0.0
            for j in range(points.shape[1]):
                gap += (points[i, j] - points[newest, j]) ** 2
            distance[i] = min(distance[i], gap)
            if distance[i] > most and not chosen[i]:
                farthest, most = i, distance[i]
        newest = farthest
        chosen[newest] = True
