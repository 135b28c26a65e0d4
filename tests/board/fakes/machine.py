"""An ESP32 with an AD8232 on its ADC and a MAX30003 on its SPI bus, at the default pins."""

import scenario

PWRON_RESET, HARD_RESET, WDT_RESET = 1, 2, 3
config = scenario.config
cpu_hz = 160_000_000


def unique_id():
    return bytes([0x24, 0x0A, 0xC4, 0, 0, config["serial_number"]])


def reset_cause():
    return {scenario.RESET: HARD_RESET, scenario.WATCHDOG: WDT_RESET}.get(
        config["last_stop"], PWRON_RESET
    )


def freq(frequency_hz=None):
    global cpu_hz
    if frequency_hz:
        cpu_hz = frequency_hz
        print("cpu_mhz", frequency_hz // 1_000_000, file=scenario.log_file)
    return cpu_hz


def reset():
    scenario.stop_board(scenario.RESET)


def deepsleep():
    scenario.stop_board(scenario.DEEP_SLEEP)


class WDT:
    def __init__(self, timeout):
        scenario.watchdog = [timeout, scenario.now_ms + timeout]

    def feed(self):
        scenario.run_timer_callbacks()
        scenario.watchdog[1] = scenario.now_ms + scenario.watchdog[0]


class RTC:
    def datetime(self, value=None):
        return (2000, 1, 1, 5, 0, 0, 0, 0)


class Timer:
    def __init__(self, number):
        assert number == 0

    def init(self, period, callback):
        scenario.timer = [period, callback, scenario.now_ms + period]
        print("sampling", scenario.now_ms, file=scenario.log_file)
        SignalFile.first_ms = scenario.now_ms

    def deinit(self):
        scenario.timer = None


class Pin:
    IN, OUT, PULL_UP, PULL_DOWN = 1, 3, 2, 1

    def __init__(self, number, mode=IN, pull=None, value=0):
        self.number, self.pull = number, pull
        self.role = config["pins"].get(str(number))

    def init(self, mode, pull):
        self.pull = pull

    def __call__(self, value=None):
        if self.role == "button_pin":
            if scenario.is_active("faults"):
                raise RuntimeError("a fault")
            while scenario.is_active("hangs"):
                scenario.sleep_ms(100)
            return not scenario.is_active("presses")
        if self.role == "cs_pin":
            SPI.register = None
        if scenario.is_active("unpowered"):
            return self.pull == Pin.PULL_UP
        return self.role == "lead_off_plus_pin" and scenario.is_active("leads_off")


class SignalFile:
    """A file of equal-sized samples, played in a loop from when sampling begins."""

    first_ms = 0

    def __init__(self, name, size):
        self.file, self.size = open(config["directory"] + "/" + name, "rb"), size  # noqa: SIM115
        self.length = self.file.seek(0, 2) // size - 64  # the file repeats its start at its end

    def get_sample_index(self):
        return (scenario.now_ms - self.first_ms) // 4

    def read(self, index, buffer):
        self.file.seek(index % self.length * self.size)
        self.file.readinto(buffer)


class ADC:
    ATTN_11DB = 3

    def __init__(self, pin, atten):
        self.signal = SignalFile("signal.uv", 3) if pin.role == "ecg_pin" else None
        self.word = bytearray(3)
        self.max_microvolts = 3_100_000 if config["chip"] == "ESP32S3" else 2_500_000

    def read_uv(self):
        if not self.signal:
            return 1_500_000 if scenario.now_ms >= config["battery_empty_ms"] else 1_987_500
        self.signal.read(self.signal.get_sample_index() - 1, self.word)
        return min(int.from_bytes(self.word, "big"), self.max_microvolts)


class SPI:
    register = None
    EMPTY, OVERFLOW = b"\0\0\x30" * 40, b"\0\0\x38" * 40

    def __init__(self, bus, baudrate, polarity, phase, sck, mosi, miso):
        assert polarity == phase == 0
        self.signal = SignalFile("signal.max", 3)
        self.registers, self.head, self.overflowed = {}, 0, False

    def write(self, data):
        register = data[0] >> 1
        if data[0] & 1:
            SPI.register = register
        elif register == 0x08:
            self.registers = {}
            print("max30003_reset", scenario.now_ms, file=scenario.log_file)
        elif register in (0x09, 0x0A):
            self.head, self.overflowed = (
                self.signal.get_sample_index() if scenario.timer else 0,
                False,
            )
        else:
            self.registers[register] = int.from_bytes(data[1:], "big")

    def _is_sampling(self):
        """On, at 250 Hz, with its inputs connected."""
        general, ecg = self.registers.get(0x10, 0), self.registers.get(0x15, 0)
        return general >> 19 & 7 == 0b011 and ecg >> 22 == 1 and self.registers.get(0x14) == 0

    def readinto(self, buffer):
        if scenario.is_active("unpowered"):
            self.registers = {}
            buffer[:] = bytes(len(buffer))
        elif SPI.register == 0x20:
            count = self.signal.get_sample_index() - self.head if self._is_sampling() else 0
            self.overflowed = self.overflowed or count > 32
            buffer[:] = (self.OVERFLOW if self.overflowed else self.EMPTY)[: len(buffer)]
            if not self.overflowed:
                self.signal.read(self.head, memoryview(buffer)[: 3 * count])
                self.head += count
        else:
            buffer[:] = b"\x50\0\0" if SPI.register == 0x0F else b"\0\0\0"
            buffer[0] |= 0x10 * (SPI.register == 0x01 and scenario.is_active("leads_off"))
