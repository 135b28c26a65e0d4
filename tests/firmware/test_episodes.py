"""The policy of each episode kind."""

import pytest

from holter_device.core.allocation import allocate_state
from holter_device.core.encoding.strips import PRIORITY_HIGH, PRIORITY_ROUTINE
from holter_device.core.rhythm import episodes
from tinyholter import models
from tinyholter.inputs.analysis_settings import resolve_settings

# In code order: strip priority, emitted in patterns-only mode, closed by a signal gap
POLICIES = {
    "vf": (PRIORITY_HIGH, True, False),
    "vt": (PRIORITY_HIGH, True, True),
    "asystole": (PRIORITY_HIGH, True, True),
    "pause": (PRIORITY_HIGH, False, True),
    "bradycardia": (PRIORITY_ROUTINE, False, True),
    "tachycardia": (PRIORITY_ROUTINE, False, True),
    "svt": (PRIORITY_ROUTINE, False, True),
    "af": (PRIORITY_ROUTINE, False, True),
    "bigeminy": (PRIORITY_ROUTINE, False, True),
    "trigeminy": (PRIORITY_ROUTINE, False, True),
    "pvc": (None, False, True),
    "unreadable": (None, False, False),
}


def open_episode(code, **settings):
    core = allocate_state(models.load(), resolve_settings(settings), 0)
    episodes.set_episode_state(core, code, True, 1000)
    return core


@pytest.mark.parametrize(("code", "kind"), list(enumerate(POLICIES)))
def test_episode_code_and_policy(monkeypatch, code, kind):
    priorities = [None]
    monkeypatch.setattr(episodes, "request_strip", lambda *args: priorities.append(args[-1]))
    is_emitted = open_episode(code, patterns_only=1).record_buffer_used[0] > 0
    core = open_episode(code)
    episodes.close_rhythm_episodes(core, 2000, 3000)
    assert episodes.EPISODE_KINDS[code] == kind
    assert (priorities[-1], is_emitted, not core.episode_open[code]) == POLICIES[kind]
