"""The host handles journals from older and newer firmware."""

import zlib

import pytest

from holter_device.core.encoding.record_kinds import RECORD_EPISODE, RECORD_TALLY
from holter_device.core.rhythm.episodes import EPISODE_KINDS
from holter_device.protocol import frames, messages
from support.signals import make_journal
from tinyholter.errors import HolterError
from tinyholter.exports.recording import export
from tinyholter.journal import records
from tinyholter.journal.sync_client import MemorySink, SyncClient
from tinyholter.library import Library
from tinyholter.patterns.typical import COUNT_NAMES
from tinyholter.report import page

HEADER = messages.encode_header({"session": "1", "name": "a"})


def pack_record(kind, uints, trailing_bits=0):
    """Return a record of length-prefixed `uints`, followed by the bits of `trailing_bits`."""
    value = trailing_bits
    for uint in reversed(uints):
        value = (value << uint.bit_length() | uint) << 5 | uint.bit_length()
    return bytes([kind]) + value.to_bytes((value.bit_length() + 7) // 8, "little")


def encode_journal(journal):
    return b"".join(frames.encode_frame(*entry) for entry in enumerate(journal))


def test_every_kind_survives_framing():
    journal = [bytes([kind, 1]) for kind in range(256)]
    assert frames.FrameParser().feed(encode_journal(journal)) == list(enumerate(journal))


def test_the_first_16_kinds_keep_their_released_frames():
    for kind in range(16):
        body = bytes([0x10 | kind, 5, 65])
        frame = frames.encode_frame(5, bytes([kind, 65]))
        assert frame.startswith(b"~" + body)
        assert frames.FrameParser().feed(frame) == [(5, bytes([kind, 65]))]
    assert frame == b"~" + body + zlib.crc32(body).to_bytes(4, "little") + b"~"


def test_unknown_kinds_are_stored_acknowledged_and_reported(library, tmp_path, caplog):
    header, *known_records = make_journal("NNV" * 50)
    unknown_records = [
        bytes([16]),
        bytes([16, 1]),
        bytes([127]) + b"payload",
        messages.encode_note(200, 10, b"value"),
        pack_record(RECORD_EPISODE, [1000], 31 << 1 | 1),
        pack_record(RECORD_EPISODE, [2000], 31 << 1),
    ]
    journal = [header, *unknown_records, *known_records]
    response = SyncClient(library).handle_data(encode_journal(journal))
    assert frames.FrameParser().feed(response)[-1][0] == len(journal)
    assert caplog.text.count("record kind 16") == caplog.text.count("unknown_31") == 1
    assert library.summary("beats")["beats"] == 150 and page.render(library, "beats")
    for name in ("copy.sqlite", "wfdb"):
        export(library, "beats", tmp_path / name)
    with Library(tmp_path / "copy.sqlite") as copy:
        findings = copy.findings("beats")
    assert findings._records[16] + findings._records[127] == unknown_records[:3]
    assert findings.episodes_of("unknown_31") == [("unknown_31", 1000, 2000)]
    assert findings.get_notes(200) == [(200, 10, b"value")]


@pytest.mark.parametrize("kind", [messages.MESSAGE_SAMPLES, messages.MESSAGE_POLL, 128, 255])
def test_a_message_with_the_next_sequence_number_is_not_stored(kind):
    client = SyncClient(sink := MemorySink())
    client.handle_data(encode_journal([HEADER, bytes([kind, 0])]) + frames.encode_frame(1, b"\7"))
    assert sink.journal == [HEADER, b"\7"]


@pytest.mark.parametrize("kind_count", [3, len(EPISODE_KINDS), 32])
def test_hourly_counts_decode_with_any_number_of_episode_kinds(kind_count):
    pairs = [value for code in range(kind_count) for value in (code + 1, 100 + code)]
    tally = records.decode_tally(pack_record(RECORD_TALLY, [900, *[7] * len(COUNT_NAMES), *pairs]))
    padding = [0] * (len(EPISODE_KINDS) - kind_count)
    assert tally.end == 900 and tally.counts == dict.fromkeys(COUNT_NAMES, 7)
    assert list(tally.episodes.values()) == pairs[::2] + padding
    assert list(tally.seconds.values()) == pairs[1::2] + padding
    assert ("unknown_31" in tally.episodes) == (kind_count == 32)


def test_a_header_states_its_format_and_defaults_to_1():
    assert records.decode_header(HEADER)["format"] == "1"
    assert records.decode_header(b"\0session=1") == {"session": "1"}


@pytest.mark.parametrize("version", ["2", "10", "x"])
def test_a_newer_format_is_refused_without_an_acknowledgement(library, version):
    journal = [messages.encode_header({"session": "new", "name": "a", "format": version}), b"\7"]
    client = SyncClient(library)
    with pytest.raises(HolterError, match=f"record format '{version}'.*upgrade"):
        client.handle_data(encode_journal(journal))
    [(acknowledged_count, poll)] = frames.FrameParser().feed(client.encode_poll())
    assert acknowledged_count == 0 and b"new" not in poll
    with pytest.raises(HolterError, match="record format"):
        library.add(journal)
    assert not list(library.summaries())
