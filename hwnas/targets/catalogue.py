"""The built-in boards, and the names that they go by."""

import difflib
import re
from typing import NamedTuple

from hwnas.backends.cores import CoreName
from hwnas.backends.flash import INSTANT, Flash
from hwnas.backends.loading import Frame
from hwnas.backends.projects import kits
from hwnas.backends.projects.kits import RING_KB, Kit, stm32duino
from hwnas.targets import flashes


class Specification(NamedTuple):
    """One board. Its partitions and banks are those of its SDK's sources. What the SDK's own code
    and variables take is measured for the Nano and the Pico, and estimated for the others.

    Attributes:
        title: The name on its box.
        spellings: Its other names, such as Arduino's and PlatformIO's, with spaces between them.
        kit: Its usual SDK and its sensors. A user's own board has none.
        room_ram_kb: The RAM that the SDK, the sensors' buffer and an application leave. None is
            three quarters, where those need less than a quarter.
        room_flash_kb: Likewise of the flash, where None is seven eighths.
        flash: How long the core waits for its weights. None is a usual flash on the chip.
        frame: What its own camera delivers.
    """

    core: CoreName
    mhz: float
    ram_kb: float
    flash_kb: float
    title: str = ""
    spellings: str = ""
    kit: Kit | None = None
    room_ram_kb: float | None = None
    room_flash_kb: float | None = None
    flash: Flash | None = None
    frame: Frame | None = None

    @property
    def app_ram_kb(self) -> float:
        return self.ram_kb - self.room_ram_kb if self.room_ram_kb else self.ram_kb / 4

    @property
    def app_flash_kb(self) -> float:
        return self.flash_kb - self.room_flash_kb if self.room_flash_kb else self.flash_kb / 8


_APP_RAM, _APP_FLASH = 16, 64  # for the user's own code
_QQVGA, _QVGA = 38, 150  # a frame of RGB565
_MBED_RAM, _MBED_FLASH = 52, 128  # Arduino's core, with its stacks, its heap and the drivers
_ESP_FLASH = 1500 - 400 - _APP_FLASH  # ESP-IDF's large partition, less its own code
_ESP32_RAM = 160 - 24 - _APP_RAM  # the ESP32 links at most 160 KiB of variables

_PICO = Specification("m0plus", 125, 264, 2048, kit=Kit("pico-sdk", "pico"), flash=flashes.RP2040)
_PICO_2 = Specification("m33", 150, 520, 4096, kit=Kit("pico-sdk", "pico2"), flash=flashes.RP2350)
BOARDS = {
    "esp32": Specification(
        "lx6", 240, 320, 4096, "ESP32 Dev Module", "esp32dev esp32-devkitc esp32-wroom-32",
        kits.ESP32, _ESP32_RAM, _ESP_FLASH, flash=flashes.ESP32,
    ),
    "esp32-cam": Specification(
        "lx6", 240, 320, 4096, "AI Thinker ESP32-CAM", "",
        kits.ESP32_CAM, _ESP32_RAM, _ESP_FLASH, flash=flashes.ESP32, frame=(160, 120),
    ),
    # PlatformIO's board files give these two 320 KiB, of which ESP-IDF takes 80 and 64.
    "esp32-c3": Specification(
        "rv32", 160, 320, 4096, "ESP32-C3-DevKitM-1", "esp32-c3-devkitc-02 esp32c3-dev-module",
        kits.ESP32_C3, 320 - 80 - _APP_RAM, _ESP_FLASH, flash=flashes.ESP32_C3,
    ),
    "esp32-s3": Specification(
        "lx7", 240, 320, 8192, "ESP32-S3-DevKitC-1", "esp32s3-dev-module",
        kits.ESP32_S3, 320 - 64 - _APP_RAM, _ESP_FLASH, flash=flashes.ESP32_S3,
    ),
    # ArduinoCore-mbed's linker script leaves 960 KiB of flash after the bootloader.
    "nano-33-ble-sense": Specification(
        "m4", 64, 256, 1024, "Arduino Nano 33 BLE Sense", "nano33ble nano-33-ble-sense-rev2",
        kits.NANO_33_BLE_SENSE, 256 - _MBED_RAM - _QQVGA - _APP_RAM, 960 - _MBED_FLASH - _APP_FLASH,
        flash=flashes.NRF52840, frame=(160, 120),
    ),
    # ArduinoCore-mbed's smallest split of the flash is 768 KiB. The core takes 192, and 72 of RAM.
    "nicla-vision": Specification(
        "m7", 480, 512, 2048, "Arduino Nicla Vision", "",
        kits.NICLA_VISION, 512 - 72 - _QVGA - _APP_RAM, 768 - 192 - _APP_FLASH,
        flash=flashes.STM32H7, frame=(320, 240),
    ),
    "nrf52840": Specification("m4", 64, 256, 1024, kit=Kit("arduino", ""), flash=flashes.NRF52840),
    # Zephyr loads the whole program into one bank of 511 KiB, which arena and weights share.
    "nucleo-n657x0-q": Specification(
        "m55", 600, 511, 511, "Nucleo-N657X0-Q", "stm32n657 stm32n6",
        kits.NUCLEO_N657, 176, 511 - 176 - 48 - _APP_RAM,
        flash=INSTANT,
    ),
    # The model's file lies on a drive of 128 KiB, and is read into the heap that holds the arena.
    # OpenMV's board_config.h gives that heap 264 KiB.
    "openmv-h7": Specification(
        "m7", 480, 512, 2048, "OpenMV Cam H7", "openmv4 openmv-h7-r2 openmv-cam-h7-r2",
        kits.OPENMV_H7, 264 - 96 - _APP_RAM, 96, flash=INSTANT, frame=(320, 240),
    ),
    "pico": _PICO._replace(title="Raspberry Pi Pico", spellings="rpipico pico-w rpipicow"),
    "pico-2": _PICO_2._replace(title="Raspberry Pi Pico 2", spellings="rpipico2 pico2w rpipico2w"),
    "rp2040": _PICO,
    "rp2350": _PICO_2,
    "stm32f401re": Specification(
        "m4", 84, 96, 512, "Nucleo-F401RE", "",
        stm32duino("Nucleo_64", "NUCLEO_F401RE", "nucleo_f401re"), flash=flashes.STM32F401,
    ),
    "stm32f446re": Specification(
        "m4", 180, 128, 512, "Nucleo-F446RE", "",
        stm32duino("Nucleo_64", "NUCLEO_F446RE", "nucleo_f446re"), flash=flashes.STM32F446,
    ),
    "stm32f746": Specification(
        "m7", 216, 320, 1024, "Nucleo-F746ZG", "",
        stm32duino("Nucleo_144", "NUCLEO_F746ZG", "nucleo_f746zg"), flash=flashes.STM32F746,
    ),
    "stm32h743zi": Specification(
        "m7", 400, 512, 2048, "Nucleo-H743ZI2", "nucleo_h743zi",
        stm32duino("Nucleo_144", "NUCLEO_H743ZI2", "nucleo_h743zi"), flash=flashes.STM32H7,
    ),
    "stm32l4r5zi": Specification(
        "m4", 120, 640, 2048, "Nucleo-L4R5ZI", "",
        stm32duino("Nucleo_144", "NUCLEO_L4R5ZI", "nucleo_l4r5zi"), flash=flashes.STM32L4R5,
    ),
    # Teensyduino copies code and constants into one bank of 512 KiB. The arena gets the other.
    "teensy-4.1": Specification(
        "m7", 600, 512, 8192, "Teensy 4.1", "", kits.TEENSY_4_1, None, 512 - 96 - _APP_FLASH,
        flash=INSTANT,
    ),
    # Its frame lies in PSRAM. The camera's DMA takes as much as the ring buffer does.
    "xiao-esp32s3-sense": Specification(
        "lx7", 240, 320, 8192, "Seeed Studio XIAO ESP32-S3 Sense", "xiao_esp32s3",
        kits.XIAO_ESP32_S3_SENSE, 320 - 64 - RING_KB - _APP_RAM, _ESP_FLASH,
        flash=flashes.ESP32_S3, frame=(160, 120),
    ),
    # The linker script of Seeed's ArduinoCore-mbed leaves 232 KiB of RAM and 792 of flash.
    "xiao-nrf52840-sense": Specification(
        "m4", 64, 256, 1024, "Seeed Studio XIAO nRF52840 Sense",
        "xiaoblesense xiao-ble-sense-nrf52840 xiao-mbed-nrf52840-sense",
        kits.XIAO_NRF52840_SENSE,
        232 - _MBED_RAM - RING_KB - _APP_RAM, 792 - _MBED_FLASH - _APP_FLASH,
        flash=flashes.NRF52840,
    ),
}  # fmt: skip

_MAKER = re.compile("^(aithinker|arduino|espressif|raspberrypi|seeed(studio|uino)?|st(?=nucleo))")
_LIKENESS = 0.85


def _plain(name: str) -> str:
    """A name without case, punctuation and maker. Of an Arduino FQBN it takes the board."""
    if (parts := name.split(":"))[2:]:
        name = part[1] if (part := re.search(r"pnum=(\w+)", name)) else parts[2]
    return _MAKER.sub("", re.sub("[^a-z0-9]", "", name.lower()))


_NAMES = {
    _plain(spelling): name
    for name, board in BOARDS.items()
    for spelling in (name, board.title or name, *board.spellings.split())
}


def board_named(name: str) -> Specification | None:
    return BOARDS.get(_NAMES.get(_plain(name), ""))


def likely_meant(name: str) -> str | None:
    """The board that a mistyped name stands for. A name with another part number, such as
    esp32-s2, is another chip, so it gets no hint."""
    typed = _plain(name)
    near = [
        _NAMES[known]
        for known in difflib.get_close_matches(typed, _NAMES, len(_NAMES), _LIKENESS)
        if known.startswith(typed) or _part_numbers(known) == _part_numbers(typed)
    ]
    return near[0] if len({BOARDS[one].core for one in near}) == 1 else None


def _part_numbers(name: str) -> list[str]:
    """Each number with the letter before it, which tells an ESP32-C3 from an ESP32-S3."""
    return re.findall(r"[a-z]?\d+", name)
