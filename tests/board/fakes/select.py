"""A poll of no streams advances the simulated clock; any other is the real one."""

import scenario
import uselect

POLLIN = uselect.POLLIN


class poll:  # noqa: N801
    def __init__(self):
        self.poller = None

    def register(self, stream, events):
        self.poller = uselect.poll()
        self.poller.register(stream, events)

    def ipoll(self, timeout_ms):
        if self.poller:
            for ready in self.poller.ipoll(timeout_ms):
                scenario.handle_host_input()
                return [ready]
            return ()
        return scenario.sleep_ms((timeout_ms + 3) // 4 * 4)

    poll = ipoll
