from collections import namedtuple

import scenario
from uos import *  # noqa: F403


def uname():
    return namedtuple("uname", ["machine"])("Generic module with " + scenario.config["chip"])
