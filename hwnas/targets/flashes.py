"""Each chip's flash at its listed clock, with its caches on and set as in the firmware projects.

The waits of a serial flash and of the two M7s are estimates, from the clocks that a line takes on
its bus. A prefetcher, or a serial flash that continues its last burst, makes them shorter.
"""

from hwnas.backends.flash import Flash

# A miss is 28 clocks of a serial flash, which runs at a half or a third of the core's clock.
RP2040 = Flash(8, 56, 16384, ways=2)
RP2350 = Flash(8, 84, 16384, ways=2)
# A miss is 84 clocks of a quad serial flash at 80 MHz, or on the C3 152 of a dual one.
ESP32 = Flash(32, 252, 32768, ways=2)
ESP32_C3 = Flash(32, 304, 16384, ways=8)
ESP32_S3 = Flash(32, 252, 32768, 16384, ways=8)
NRF52840 = Flash(4, 2, 0, 2048)
STM32F401 = Flash(16, 2, 128, 1024)
STM32F446 = Flash(16, 5, 128, 1024)
STM32L4R5 = Flash(8, 5, 256, 1024)
# A miss is the wait states, and four beats of a 64-bit bus. The H7's bus has half the core's clock.
STM32F746 = Flash(32, 12, 4096, 4096)
STM32H7 = Flash(32, 16, 16384, 16384)
_USUAL_FLASH_MHZ = 24


def usual_flash(mhz: float) -> Flash:
    """For an unknown chip: flash on the chip, as narrow and as little cached as an STM32L4's."""
    return STM32L4R5._replace(wait_cycles=-(-mhz // _USUAL_FLASH_MHZ) - 1)
