"""The AD8232: an analog output, sampled by a timer whose callbacks can be late or dropped."""

import os
import time

from machine import ADC, Pin, Timer

from ...core import MISSING_SAMPLE, WRITE_DEFER_TIMEOUT, interpolate_gap, is_after_qrs
from ...protocol.messages import CLIPPING, NO_FRONT_END
from .front_end import RING_SIZE, FrontEnd

_PERIOD_US = 4000
_MAX_INTERPOLATED_SAMPLES = 25  # 100 ms: a longer stall stays a gap
_CLIPPING_HOLD_SAMPLES = 750  # 3 s: how long the status reports a clipped sample
# The ADC's range at 11 dB
_ADC_MIN_UV = 150_000
_ADC_MAX_UV = 2_450_000
_S3_ADC_MAX_UV = 3_050_000


class Ad8232(FrontEnd):
    def __init__(self, settings: dict) -> None:
        super().__init__()
        self._adc = ADC(Pin(settings["ecg_pin"]), atten=ADC.ATTN_11DB)
        self._lead_off_plus = Pin(settings["lead_off_plus_pin"], Pin.IN, Pin.PULL_UP)
        self._lead_off_minus = Pin(settings["lead_off_minus_pin"], Pin.IN, Pin.PULL_UP)
        self._midpoint_uv = 1000 * settings["ad8232_midpoint_mv"]
        # The amplifier itself saturates about 90% of the way from its midpoint to its supply.
        adc_max_uv = _S3_ADC_MAX_UV if "S3" in os.uname().machine else _ADC_MAX_UV
        self._max_uv = min(adc_max_uv, self._midpoint_uv * 19 // 10)
        self._last_clipped_index = -_CLIPPING_HOLD_SAMPLES
        self._uv_per_count = 5 * settings["ad8232_gain"]
        self._stall_request_index = -1
        self._due_us = time.ticks_add(time.ticks_us(), _PERIOD_US)
        self.start_timer(_PERIOD_US // 1000, self._acquire_sample)

    def _acquire_sample(self, _: Timer) -> None:
        missed_count = (
            time.ticks_diff(time.ticks_us(), self._due_us) + _PERIOD_US // 2
        ) // _PERIOD_US
        if missed_count < 0:
            return  # a queued callback, whose sample is already counted as missed
        self._due_us = time.ticks_add(self._due_us, (missed_count + 1) * _PERIOD_US)
        if missed_count:
            self.insert_gap(missed_count)
        microvolts = self._adc.read_uv()
        sample = 32768 + (microvolts - self._midpoint_uv) // self._uv_per_count
        if self._lead_off_plus() or self._lead_off_minus():
            sample = MISSING_SAMPLE
        elif not _ADC_MIN_UV < microvolts < self._max_uv:
            self.clipped_count += 1
            self._last_clipped_index = self.sample_count
        self.ring[self.sample_count % RING_SIZE] = sample
        if 0 < missed_count <= _MAX_INTERPOLATED_SAMPLES:
            interpolate_gap(
                self.ring,  # type: ignore[arg-type]
                RING_SIZE - 1,
                self.sample_count - missed_count,
                missed_count,
            )
        self.sample_count += 1

    def get_flags(self) -> int:
        """The AD8232 drives its lead-off outputs, so a pin that follows the pull is unconnected."""
        is_absent = self._lead_off_plus()
        self._lead_off_plus.init(Pin.IN, Pin.PULL_DOWN)
        is_absent = is_absent and not self._lead_off_plus()
        self._lead_off_plus.init(Pin.IN, Pin.PULL_UP)
        is_clipping = self.sample_count - self._last_clipped_index < _CLIPPING_HOLD_SAMPLES
        return is_absent * NO_FRONT_END | is_clipping * CLIPPING  # type: ignore[operator]

    def can_stall(self) -> bool:
        """A write loses samples, so defer it until just after a QRS complex, or a timeout."""
        if self._stall_request_index < 0:
            self._stall_request_index = self.sample_count
        is_between_beats = is_after_qrs(self.ring, RING_SIZE - 1, self.sample_count)  # type: ignore[arg-type]
        if is_between_beats or self.sample_count - self._stall_request_index > WRITE_DEFER_TIMEOUT:
            self._stall_request_index = -1
        return self._stall_request_index < 0
