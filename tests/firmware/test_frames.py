from hypothesis import given
from hypothesis import strategies as st

from holter_device.protocol import frames

records = st.builds(lambda kind, rest: bytes([kind]) + rest, st.integers(0, 15), st.binary())
numbered_records = st.tuples(st.integers(0, 2**30 - 1), records)


@given(st.lists(st.tuples(st.binary(), numbered_records)), st.integers(1, 50))
def test_frames_parse_with_interleaved_garbage_and_any_chunk_size(sent, chunk_size):
    stream = b"".join(garbage + frames.encode_frame(*frame) for garbage, frame in sent)
    parser = frames.FrameParser()
    parsed = [
        f
        for offset in range(0, len(stream), chunk_size)
        for f in parser.feed(stream[offset : offset + chunk_size])
    ]
    assert parsed == [frame for _, frame in sent]


@given(numbered_records, st.integers(0), st.integers(0, 7))
def test_a_flipped_bit_drops_only_its_frame(frame, offset, bit):
    corrupted = bytearray(frames.encode_frame(*frame))
    corrupted[offset % len(corrupted)] ^= 1 << bit
    assert frames.FrameParser().feed(bytes(corrupted) + frames.encode_frame(5, b"\1ok")) == [
        (5, b"\1ok")
    ]


@given(numbered_records)
def test_frames_never_contain_ctrl_c(frame):
    assert 3 not in frames.encode_frame(*frame)


def test_parser_buffer_is_bounded():
    parser = frames.FrameParser()
    for _ in range(100):
        parser.feed(bytes(1000))
    assert len(parser._buffer) <= frames.MAX_FRAME_SIZE
