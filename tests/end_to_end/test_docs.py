"""The code and settings in the manual match the product."""

import re
import tomllib
from pathlib import Path

from tinyholter.board import settings

DOCS = Path(__file__).parents[2] / "docs"


def read_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def test_the_api_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(read_code_blocks("api.md", "python")), {})
    assert "Ventricular tachycardia" in (tmp_path / "mine.html").read_text(encoding="utf-8")


def test_the_documented_settings_are_the_defaults():
    [documented] = map(tomllib.loads, read_code_blocks("board.md", "toml"))
    assert settings.resolve_board_settings(documented, "ESP32") == settings.resolve_board_settings(
        {}, "ESP32"
    )
