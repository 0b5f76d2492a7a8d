"""Writing a table as LaTeX, with users' text escaped."""

import re
from collections.abc import Sequence

from xaikit.errors import InputError

MARK = "% Written by xaikit. It needs \\usepackage{booktabs}."
_SPECIAL = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as options of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def escaped(text: object) -> str:
    """Return text on one line, in a form that LaTeX prints and does not interpret."""
    words = " ".join(str(text).split())
    return "".join(_SPECIAL.get(c, c) if c.isprintable() else "?" for c in words)


def table(blocks: Sequence[Sequence[Sequence[str]]], caption: str, label: str | None) -> str:
    """Return a booktabs table. `blocks` are groups of rows of LaTeX cells, with rules between."""
    if label is not None and not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
        raise InputError(f"LaTeX cannot take the label {label!r}; use letters, digits and :._-")
    body = "\n\\midrule\n".join(
        "\n".join(" & ".join(row) + r" \\" for row in block) for block in blocks
    )
    lines = [
        MARK,
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(caption)}}}",
        *([] if label is None else [rf"\label{{{label}}}"]),
        rf"\begin{{tabular}}{{l{'r' * (len(blocks[0][0]) - 1)}}}",
        r"\toprule",
        body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
