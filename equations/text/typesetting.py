"""Tree to LaTeX and MathML, by the infix printer's rules. A column's name is never markup."""

import html
import re
import unicodedata
from collections.abc import Callable

from eqsmith.equations.text.printing import Printer
from eqsmith.equations.tree import Node

_PLAIN = re.compile(r"([^\W\d_]+)(?:_([^\W_]+)|(\d+))?")
_ESCAPES = {c: f"\\{c}" for c in "{}_#$%&"} | {"\\": "/", "^": " ", "~": " ", "<": "‹", ">": "›"}
_GREEK = """alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi
chi psi omega"""


class Latex(Printer):
    stacks = True

    def name(self, name: str) -> str:
        parts = _PLAIN.fullmatch(name)
        if not parts:
            return rf"\text{{{name.translate(str.maketrans(_ESCAPES))}}}"
        stem, index = parts[1], parts[2] or parts[3]
        stem = (
            rf"\{stem}"
            if stem in _GREEK.split()
            else stem
            if len(stem) == 1
            else rf"\mathrm{{{stem}}}"
        )
        return f"{{{stem}_{{{index}}}}}" if index else f"{{{stem}}}"

    def numeral(self, text: str) -> str:
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text)

    def group(self, body: str) -> str:
        return rf"\left({body}\right)"

    def raised(self, base: str, exponent: Node) -> str:
        return f"{base}^{{{self.text(exponent)}}}"

    def fraction(self, top: list[str], bottom: list[str]) -> str:
        above, below = (r"\,".join(side) or "1" for side in (top, bottom))
        return rf"\frac{{{above}}}{{{below}}}" if bottom else above

    def call(self, function: str, arguments: list[str]) -> str:
        special = {"sqrt": r"\sqrt{%s}", "abs": r"\left|%s\right|"}
        general = (
            rf"\operatorname{{{function.translate(str.maketrans(_ESCAPES))}}}{self.group('%s')}"
        )
        return special.get(function, general) % ", ".join(arguments)


class MathML(Printer):
    """MathML Core, which browsers typeset without a script or a network."""

    stacks = True

    def name(self, name: str) -> str:
        parts = _PLAIN.fullmatch(name)
        if not parts:
            return f"<mtext>{html.escape(name)}</mtext>"
        stem, index = parts[1], parts[2] or parts[3]
        if stem in _GREEK.split():
            stem = unicodedata.lookup(f"greek small letter {stem.replace('lambda', 'lamda')}")
        return f"<msub><mi>{stem}</mi><mn>{index}</mn></msub>" if index else f"<mi>{stem}</mi>"

    def numeral(self, text: str) -> str:
        digits, _, scale = text.partition("e")
        tens = f"<mo>×</mo><msup><mn>10</mn><mn>{int(scale)}</mn></msup>" if scale else ""
        return f"<mn>{digits}</mn>{tens}"

    def sign(self, minus: bool, leading: bool) -> str:
        return "<mo>−</mo>" if minus else "" if leading else "<mo>+</mo>"

    def group(self, body: str) -> str:
        return f"<mrow><mo>(</mo>{body}<mo>)</mo></mrow>"

    def raised(self, base: str, exponent: Node) -> str:
        return f"<msup><mrow>{base}</mrow><mrow>{self.text(exponent)}</mrow></msup>"

    def fraction(self, top: list[str], bottom: list[str]) -> str:
        gap = '<mspace width=".2em"></mspace>'
        above, below = (f"<mrow>{gap.join(side) or '<mn>1</mn>'}</mrow>" for side in (top, bottom))
        return f"<mfrac>{above}{below}</mfrac>" if bottom else above

    def call(self, function: str, arguments: list[str]) -> str:
        inside = "<mo>,</mo>".join(arguments)
        special = {
            "sqrt": f"<msqrt>{inside}</msqrt>",
            "abs": f"<mrow><mo>|</mo>{inside}<mo>|</mo></mrow>",
        }
        return special.get(function, f"<mi>{html.escape(function)}</mi>{self.group(inside)}")


def latex(node: Node, constant: Callable[[Node], str]) -> str:
    return Latex(constant, pi=r"\pi").text(node)


def mathml(node: Node, constant: Callable[[Node], str]) -> str:
    return MathML(constant, pi="<mi>π</mi>").text(node)
