"""The report on the paper's claims, in Markdown."""

from collections.abc import Sequence
from typing import Any

from .claims import Finding
from .experiments import LAW, Effort

VERDICTS = {True: "held", False: "DID NOT HOLD", None: "undecided"}
_TABLE_SIZES = (3, 5, 10, 20)


def markdown(findings: Sequence[Finding], table: Any, effort: Effort) -> str:
    lines = [
        "# The paper's claims",
        "",
        "Sakos, Leonardos, Stavroulakis, Overman, Panageas and Piliouras, *Beating Price of "
        "Anarchy and Gradient Descent without Regret in Potential Games*, ICLR 2024.",
        "",
        "GD is gradient descent (q = 0) and RD is the replicator dynamics (q = 1). These are "
        f"numerical checks, not proofs. Each experiment has {effort.games:,} games at each point "
        f"and {effort.starts:,} starts in each game, from seed {effort.seed}.",
        "",
        "| Claim | Verdict |",
        "|---|---|",
        *(f"| {finding.name} | {VERDICTS[finding.held]} |" for finding in findings),
    ]
    for name, claim, held, evidence in findings:
        lines += ["", f"## {name}: {VERDICTS[held]}", "", f"*{claim}*", "", evidence]
    lines += ["", "## Table 1", "", f"APoA in random diagonal games. {LAW}", ""]
    lines += ["| m | q | mean | std | max |", "|---|---|---|---|---|"]
    for row in table[table.m.isin(_TABLE_SIZES)].itertuples():
        lines.append(f"| {row.m} | {row.q:g} | {row.mean:.3f} | {row.std:.3f} | {row.max:.3f} |")
    return "\n".join(lines) + "\n"
