"""Shows a result as text, HTML, a data frame or plain data."""

import io
from html import escape
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._plain import for_json
from .phrases import Plays
from .sheet import Sheet, why_undefined

if TYPE_CHECKING:
    import pandas

    from .result import Basins

# Fixed, so that a report reads the same in a terminal, a log and a notebook.
_WIDTH = 100


def text(result: "Basins") -> str:
    sheet = Sheet(result)
    outcomes = Table(box=None, pad_edge=False)
    for index, name in enumerate(sheet.columns):
        # Plays may wrap, and numbers may not.
        is_number = len(sheet.play_columns) <= index < len(sheet.columns) - 1
        outcomes.add_column(Text(name), no_wrap=is_number, overflow="fold")
    measures = Table.grid(*(Column(overflow="fold") for _ in range(3)), padding=(0, 2))
    for table, rows in ((outcomes, sheet.rows), (measures, sheet.measures)):
        for row in rows:
            table.add_row(*map(Text, row))
    page = io.StringIO()
    console = Console(file=page, width=_WIDTH, height=25, color_system=None, force_jupyter=False)
    for block in (Text("\n".join(sheet.heading)), outcomes, measures, Text("\n".join(sheet.notes))):
        console.print(block)
        console.line()
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().split("\n"))


def html(result: "Basins") -> str:
    sheet = Sheet(result)
    cell = lambda tag, content: f'<{tag} style="text-align:left">{escape(content)}</{tag}>'
    row = lambda tag, cells: f"<tr>{''.join(cell(tag, content) for content in cells)}</tr>"
    body = lambda rows: f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody>"
    return "\n".join(
        [
            # Without these classes, notebooks typeset whatever lies between two dollar signs.
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<p><strong>{'<br>'.join(map(escape, sheet.heading))}</strong></p>",
            f"<table><thead>{row('th', sheet.columns)}</thead>{body(sheet.rows)}</table>",
            f"<table>{body(sheet.measures)}</table>",
            *(f"<p>{escape(note)}</p>" for note in sheet.notes),
            "</div>",
        ]
    )


def frame(result: "Basins") -> "pandas.DataFrame":
    import pandas  # slow to import, and most runs do without it

    plays = Plays(result.game)
    types = {"play": str, "kind": str, "share": float, "stderr": float, "share_low": float}
    types |= {"share_high": float, "count": int, "welfare": float}
    types |= {"welfare_stderr": float, "profile": object}
    rows = [
        (plays.in_full(a.profile), a.kind, a.share, a.stderr, *a.interval, a.count, a.welfare)
        + (a.welfare_stderr, a.profile)
        for a in result.attractors
    ]
    table = pandas.DataFrame(rows, columns=pandas.Index(list(types))).astype(types)
    if result.game.costs:
        table.insert(len(types) - 1, "cost", 0 - table["welfare"])
    return table.rename_axis("attractor")


def plain(result: "Basins") -> dict[str, Any]:
    game, summary = result.game, {}
    for name in ("apoa", "expected_welfare", "welfare_gap"):
        summary[name] = getattr(result, name)
        summary[f"{name}_stderr"] = getattr(result, f"{name}_stderr")
        summary[f"{name}_interval"] = getattr(result, f"{name}_interval")
    if (average := result.no_limit_average) is not None:
        average = {
            "profile": average.profile,
            "welfare": average.welfare,
            "window": average.window,
        }
    summary |= {
        "apoa_undefined_because": why_undefined(result),
        "optimum": result.optimum,
        "optimum_is_known": result.optimum_is_known,
        "costs": game.costs,
        "starts_used": int(result.count),
        "starts_requested": int(result.requested),
        "no_limit": result.no_limit,
        "no_limit_average": average,
        "unresolved": result.unresolved,
        "players": game.players,
        "actions": game.actions,
        "attractors": [
            {
                "profile": attractor.profile,
                "share": attractor.share,
                "stderr": attractor.stderr,
                "interval": attractor.interval,
                "count": attractor.count,
                "welfare": attractor.welfare,
                "welfare_stderr": attractor.welfare_stderr,
                "kind": attractor.kind,
            }
            for attractor in result.attractors
        ],
    }
    return for_json(summary)
