"""Escape user text for CSV files that a spreadsheet may open."""

import re


def escape_csv_cell(text: str) -> str:
    """Insert `'` before a formula prefix, also after `;` or a tab, which some locales split on."""
    return re.sub(r"(^|[;\t])(?=[\s\"]*[=+\-@])", r"\1'", text)
