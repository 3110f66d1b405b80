"""Scores by table, row and column, printed as Markdown with their range over the seeds."""

import sys

import numpy as np


class Tables:
    def __init__(self, formats, default):
        self.formats, self.default, self.cells = formats, default, {}

    def add(self, table, row, scores):
        print(table, row, scores, file=sys.stderr, flush=True)
        for column, value in scores.items():
            self.cells.setdefault(table, {}).setdefault(row, {}).setdefault(column, []).append(
                value
            )

    def cell(self, column, values):
        style = self.formats.get(column, self.default)
        mean, low, high = (format(f(values), style) for f in (np.mean, min, max))
        return mean if low == high else f"{mean} ({low}–{high})"

    def print(self):
        for title, rows in self.cells.items():
            columns = list(dict.fromkeys(column for figures in rows.values() for column in figures))
            print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
            for row, figures in rows.items():
                cells = (
                    self.cell(name, figures[name]) if name in figures else "" for name in columns
                )
                print(f"| {row} | {' | '.join(cells)} |")
