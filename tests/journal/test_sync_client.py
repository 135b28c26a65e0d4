"""The firmware's application loop and the host's SyncClient, over a link with injected faults."""

import io
import random

import pytest

from holter_device.app import App
from holter_device.protocol import frames, messages
from holter_device.simulation.memory_store import MemoryStore
from holter_device.simulation.replay_source import ReplaySource
from support.signals import synthesise_ecg
from tinyholter.engines.fast import FastMonitor
from tinyholter.errors import HolterError
from tinyholter.inputs.counts import to_counts
from tinyholter.journal.sync_client import MemorySink, SyncClient

SAMPLES = to_counts(synthesise_ecg("NNNNVVVNNNNNNNNNNNNN", 200)).tobytes()


class FaultyLink:
    def __init__(self, sink, seed, fault_probability):
        self.sink, self.rng, self.fault_probability = sink, random.Random(seed), fault_probability
        self.client, self.sent = SyncClient(sink), b""

    def corrupt_data(self, data):
        if self.rng.random() >= self.fault_probability:
            return data
        offset = self.rng.randrange(len(data) + 1)
        inserted = self.rng.choice(
            [b"", b"rst:0x1 (POWERON)\r\n", data[offset : offset + 9] * 2, b"~"]
        )
        return data[:offset] + inserted + data[offset + self.rng.choice([0, 1, 300]) :]

    def write(self, data):
        self.sent += self.corrupt_data(data)

    def is_busy(self):
        return False

    def read(self, wait_ms):
        sent, self.sent = self.sent, b""
        if self.rng.random() < self.fault_probability / 5:
            self.client = SyncClient(self.sink)  # the host process restarts
        return self.corrupt_data(self.client.handle_data(sent) or self.client.encode_poll())


def collect_journal(models, seed, fault_probability):
    sink, source = MemorySink(), ReplaySource(io.BytesIO(SAMPLES), 500, 0, int)
    store = MemoryStore(messages.encode_header({"session": "1", "name": "x"}), 2000)
    App(
        FastMonitor(models, {}), source, store, [FaultyLink(sink, seed, fault_probability)]
    ).run_to_completion()
    return sink.journal


@pytest.mark.parametrize("seed", range(10))
def test_link_faults_do_not_change_the_journal(shipped_models, seed):
    assert collect_journal(shipped_models, seed, 0.2) == collect_journal(shipped_models, seed, 0)


def test_a_record_that_the_sink_rejects_is_not_acknowledged():
    class FullDisk(MemorySink):
        def append_records(self, *_):
            raise HolterError("the disk is full")

    client = SyncClient(FullDisk())
    client.handle_data(frames.encode_frame(0, b"\0session=1"))
    with pytest.raises(HolterError, match="full"):
        client.handle_data(frames.encode_frame(1, b"\7\0"))
    assert client.committed_count == 1
