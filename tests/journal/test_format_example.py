"""The worked example in docs/formats.md is what the firmware and the host send."""

import re
from pathlib import Path

from holter_device.protocol import frames, messages
from support.signals import make_journal
from tinyholter.findings import Findings
from tinyholter.journal import records
from tinyholter.journal.sync_client import MemorySink, SyncClient

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")
EXAMPLE = PAGE.split("## Example")[1].split("\n## ")[0]
FRAMES = [bytes.fromhex(text) for text in re.findall(r": +(7E .* 7E)\n", EXAMPLE)]


def test_the_host_sends_the_documented_polls_and_decodes_the_documented_records():
    first_poll, header, second_poll, beats, episode, last_poll = FRAMES
    client = SyncClient(sink := MemorySink())
    assert client.encode_poll() == first_poll
    assert client.handle_data(header) == second_poll
    assert client.handle_data(beats + episode) == last_poll
    findings = Findings(sink.journal)
    assert findings.labels == "NNV" and findings.times.tolist() == [200, 400, 520]
    assert records.decode_episode_edge(sink.journal[2]) == (1000, "vt", True)


def test_the_firmware_writes_the_documented_frames_and_bit_fields():
    value = bit_count = 0
    for width, field in re.findall(r"^\| (\d+) \| (\d+) \|", EXAMPLE, re.MULTILINE):
        value |= int(field) << bit_count
        bit_count += int(width)
    beats = b"\1" + value.to_bytes((bit_count + 7) // 8, "little")
    assert beats in make_journal("NNV", rr=[200, 200, 120])
    assert frames.encode_frame(1, beats) == FRAMES[3]
    header = messages.encode_header({"name": "a", "session": "7"})
    assert frames.encode_frame(0, header) == FRAMES[1]
