"""The size of a tariff, and what its simplicity costs."""

import pandas as pd

import xaikit as xk
from xaikit.extend import NOTE, Check, Section, Tables, frontier_chart

_TEXT = (
    "A tariff approximates the model by a few tables of bands. Its frontier shows how much of the "
    "model smaller and larger tariffs keep, on held-out rows. A parameter is one step or merged "
    "level, and a cell is one line of a table. A policy takes one band from each table, and the "
    "base. Factors are multiplied, and points or effects are added."
)
_HEADINGS = {"r2": "Variance explained", "skill_kept": "Skill kept", "exposure": "Exposure"}
_FORMATS = dict.fromkeys(_HEADINGS.values(), ".1%") | {"Factor": ",.3f"}


class TariffCost(Check):
    """Shows the bands and the frontier of each method that gives both, as `Tariff` does."""

    name, order = "tariff", 14

    def judge(self, tables: Tables, thresholds: object, study: xk.Comparison) -> list[xk.Finding]:
        """Return a note on each tariff's size and fidelity."""
        found = _tariffs(study)
        return [
            xk.Finding(self.name, NOTE, f"{name}: " * (len(found) > 1) + study[name].notes[0])
            for name in found
        ]

    def describe(self, tables: Tables, study: xk.Comparison) -> Section | None:
        """Return each tariff's frontier and bands."""
        found = _tariffs(study)
        shown = {}
        for name, own in found.items():
            frontier = own["frontier"].assign(
                chosen=lambda t: t["chosen"].map({True: "yes", False: ""})
            )
            shown[f"Frontier of {name}"] = _titled(frontier.dropna(axis=1, how="all"))
            shown[f"Bands of {name}"] = _titled(own["bands"])
        charts = [frontier_chart(own["frontier"]) for own in found.values()]
        drawn = [chart for chart in charts if not chart.table.empty]
        return Section("Tariff", _TEXT, shown, drawn, _FORMATS) if found else None


def _tariffs(study: xk.Comparison) -> dict[str, Tables]:
    tables = {name: study[name].tables for name in study}
    return {name: own for name, own in tables.items() if {"bands", "frontier"} <= set(own)}


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    titled = table.rename(columns=lambda name: _HEADINGS.get(name, name.capitalize()))
    return titled.set_index(titled.columns[0])
