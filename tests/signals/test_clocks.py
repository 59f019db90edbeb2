from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.data.sensors.files import read_recording
from tests.signals.recordings import motion

VALUES = motion(1, seconds=6)[:, 1:]
ROWS = range(len(VALUES))
NOISE = np.random.default_rng(0).normal(size=len(VALUES))


def log_with(title, cell, rate=None, last=False, header=True):
    rows = [[title, "ax", "ay", "az"]] * header + [[cell(i), *VALUES[i]] for i in ROWS]
    lines = (",".join(map(str, row[1:] + row[:1] if last else row)) for row in rows)
    Path("log.csv").write_text("\n".join(lines), encoding="utf-8")
    return read_recording(Path("log.csv"), rate)


def assert_clean(log, rate):
    assert log.rate == pytest.approx(rate, rel=2e-3) and not log.breaks(rate).any()
    np.testing.assert_array_equal(log.values, VALUES)


def moment(row, start=datetime(2024, 3, 1, 23, 59, 57), step=0.02):
    """It passes midnight, on a day that could be a month."""
    return start + timedelta(seconds=step * row)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f",
        '"%d.%m.%Y %H:%M:%S,%f"', "%d-%m-%y %H:%M:%S.%f", "%y/%m/%d %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f", "%a %b %d %H:%M:%S.%f CET %Y", "%Y%m%dT%H%M%S.%f", "%Y-%m-%d %H:%M:%S:%f",
        "%H:%M:%S.%f", "[%H:%M:%S.%f]", "%I:%M:%S.%f %p", "%M:%S.%f", "%d/%m/%Y %H:%M:%S", "%H:%M:%S",
        "%Y-%m-%dT%H.%M.%S.%f", "%Y-%m-%d_%H-%M-%S.%f", "%d.%m.%Y %H.%M.%S", "%Y%m%d_%H%M%S.%f",
        "%Y%m%d%H%M%S%f", "%Y%m%d%H%M%S", "%H.%M.%S", "%H.%M.%S.%f", "%H-%M-%S", "%Hh%Mm%S.%fs",
    ],
)  # fmt: skip
@pytest.mark.parametrize("title", ["time", "when"])
def test_any_spelling_of_time_runs_through_midnight(spelling, title):
    assert_clean(log_with(title, lambda i: moment(i).strftime(spelling)), 50)


def in_summer_time(row):
    zone = timezone(timedelta(hours=1 + (row > 99)))
    return moment(row).replace(tzinfo=timezone(timedelta())).astimezone(zone).isoformat()


CLOCKS = {
    "a stopwatch": ("time", lambda i: f"{(2900 + i) // 3000:02}:{(2900 + i) / 50 % 60:06.3f}", 50),
    "a stopwatch past 24 minutes": ("time", lambda i: f"{30 + i // 60}:{i % 60:02}", 1),
    "hours and minutes over midnight": ("time", lambda i: f"{moment(i, step=60):%H:%M}", 1 / 60),
    "hours and minutes beside a date": (
        "date,time",
        lambda i: f"2024-03-01,{10 + i // 60}:{i % 60:02}",
        1 / 60,
    ),
    "Python's durations": ("elapsed", lambda i: f'"{timedelta(seconds=86398 + i / 50)}"', 50),
    "Python's dates": ("time", moment, 50),
    "a change of zone": ("time", in_summer_time, 50),
    "a day a row": ("date", lambda i: f"{moment(i, step=86400):%d/%m/%Y}", 1 / 86400),
    "day numbers": ("time", lambda i: f"{46_000 + i / 1440:.8f}", 1 / 60),
    "day numbers at 50 Hz": ("time", lambda i: f"{46_000.5 + i / 50 / 86400:.11f}", 50),
    "shares of a day": ("time", lambda i: f"{0.4 + i / 86400:.9f}", 1),
    "seconds of the day": ("time", lambda i: f"{46_000 + i / 50:.2f}", 50),
    "seconds of the day at midnight": ("time", lambda i: f"{(86_398 + i / 50) % 86_400:.2f}", 50),
    "the epoch once a minute": ("timestamp", lambda i: 1_700_000_000 + 60 * i, 1 / 60),
    "minutes": ("Time (min)", lambda i: i / 2, 1 / 30),
    "a unit in each cell": ("time", lambda i: f"{20 * i} ms", 50),
    "16 bits": ("millis", lambda i: (64_000 + 20 * i) % 2**16, 50),
    "32 bits": ("micros", lambda i: (2**32 - 10**6 + 20_000 * i) % 2**32, 50),
    "uptime": ("uptime_ms", lambda i: 81_000 + 20 * i, 50),
    "an uneven clock": ("sys", lambda i: 81_000 + 20 * i + round(2 * NOISE[i] * (0 < i < 299)), 50),
    "seconds in another language": ("aika", lambda i: f"{7 + i / 50:.2f}", 50),
    "the epoch in microseconds": ("timestamp", lambda i: (1_700_000_000 + i) * 10**6, 1),
    "ticks of .NET": ("timestamp", lambda i: 63845 * 10**13 + 200_000 * i, 50),
    "ticks of Windows": ("timestamp", lambda i: 1335 * 10**14 + 200_000 * i, 50),
    "tens of milliseconds": ("Time (10ms)", lambda i: 2 * i, 50),
    "a receiver's digits": ("time", lambda i: f"{moment(i - 999, step=0.1):%H%M%S.%f}"[:-4], 10),
    "seconds that look like digits": ("time", lambda i: f"{101_010 + i / 50:.2f}", 50),
    "milliseconds that look like digits": ("time", lambda i: f"{100_000 + i // 5 * 100}.0", 50),
    "dotted decimals without zeros": ("time", lambda i: f"9.05.{i / 8:06.3f}".rstrip("0"), 8),
    "milliseconds without zeros": ("time", lambda i: f"9:5:{i // 50}.{i % 50 * 20}", 50),
    "decimals without zeros": ("time", lambda i: f"9:05:{i / 8}", 8),
    "dotted dates": ("time", lambda i: f"{moment(i, step=86400):%d.%m.%y}", 1 / 86400),
    "a time and milliseconds": (
        "time,ms",
        lambda i: f"{moment(i + 9):%H:%M:%S},{(i + 9) * 20 % 1000}",
        50,
    ),
    "seconds and nanoseconds": (
        "sec,nanosec",
        lambda i: f"{1_700_000_000 + (i + 1) // 4},{(i + 1) % 4 * 250_000_000}",
        4,
    ),
    "a column for each field": (
        "hour,minute,second,millisecond",
        lambda i: f"{moment(i):%H,%M,%S},{i * 20 % 1000}",
        50,
    ),
    "a batch a time": ("hostTime", lambda i: 100 * (i // 5), 50),
}


@pytest.mark.parametrize("name", CLOCKS)
@pytest.mark.parametrize("is_told", [False, True])
def test_a_clock_gives_its_rate_and_is_no_channel(name, is_told):
    title, cell, rate = CLOCKS[name]
    assert_clean(log_with(title, cell, rate if is_told else None, last=is_told), rate)


@pytest.mark.parametrize(
    ("cell", "rate", "message"),
    [
        (lambda i: f"{10 + i // 60}:{i % 60:02}", 1, "hours and minutes or minutes and seconds"),
        (lambda i: f"{46_000 + i / 24:.6f}", 1 / 3600, "does not tell its unit"),
        (lambda i: 1000 + 1002 * i, 1 / 1.002, "0.998 Hz or 998 Hz"),
        (lambda i: 500 * i, 2000, "2 Hz or 2,000 Hz"),
        (lambda i: i / 4, 4000, "4 Hz or 4,000 Hz"),
        (lambda i: i // 2, 2000, "does not tell its unit"),
        (lambda i: 2 * i, 0.5, "0.5 Hz or 500 Hz"),
        (lambda i: 60 * i, 1 / 60, "does not tell its unit"),
        (lambda i: (1_700_000_000 + 10 * i) * 10**6, 0.1, "0.1 Hz or 100 Hz"),
        (lambda i: f"{1 + i // 25:02}/03/2024", 25 / 86400, "month first or day first"),
    ],
)
def test_a_clock_that_reads_two_ways_is_refused_unless_the_rate_settles_it(cell, rate, message):
    with pytest.raises(HwnasError, match=message):
        log_with("time", cell)
    assert_clean(log_with("time", cell, rate), rate)


@pytest.mark.parametrize(("title", "step"), [("line", 1), ("offset", 6), ("cycles", 655.36)])
def test_a_counter_alone_tells_no_time(title, step):
    log = log_with(title, lambda i: round(step * i), 50)
    assert log.times is None and log.channels == ["ax", "ay", "az"]


@pytest.mark.parametrize("cell", [lambda i: -20 * i, lambda i: round(20 + 2 * NOISE[i])])
def test_a_clock_that_does_not_rise_is_refused(cell):
    with pytest.raises(HwnasError, match="does not rise"):
        log_with("time_ms", cell, 50)


def test_a_restart_is_no_wrap():
    log = log_with("time_ms", lambda i: 16 * (i % 16))
    assert log.breaks(62.5).sum() == 18


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("line", lambda i: i),
        ("pkt", lambda i: (200 + i) % 256),
        ("ticks", lambda i: round(655.36 * i)),
        ("rtc", lambda i: 5000 + 20 * i),
        ("minute", lambda i: i // 200),
        ("output_Hz", lambda i: round(50 + 1 / i, 2) if i else "inf"),
        ("dt", lambda i: 20 + i % 2),
        ("rtcDate", lambda i: "03/14/2026"),
    ],
)
def test_counters_and_other_clocks_are_no_channels(title, cell):
    assert_clean(log_with(f"time_ms,{title}", lambda i: f"{20 * i},{cell(i)}"), 50)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("s1", lambda i: round(20 + i / 100 + NOISE[i] / 500, 4)),
        ("s1", lambda i: round(20 + i / 1000, 3)),
        ("s1", lambda i: round(500 + i / 40 + NOISE[i] / 3)),
        ("s1", lambda i: round(10 * i + 80 * np.sin(i / 9))),
        ("temperature", lambda i: 20 + i // 100),
        ("distance_m", lambda i: round(i / 50, 2)),
        ("door", lambda i: i // 70 % 2),
        ("spare", lambda i: 0),
    ],
)
@pytest.mark.parametrize("is_timed", [False, True])
def test_a_sensor_that_rises_or_rests_stays_a_channel(title, cell, is_timed):
    log = log_with(
        "time_ms," * is_timed + title, lambda i: f"{20 * i}," * is_timed + str(cell(i)), 50
    )
    assert log.channels == [title, "ax", "ay", "az"]


@pytest.mark.parametrize(
    "text",
    ["0,oops\n20,1\n40,2\n", "t,a\n0,#DIV/0!\n20,1\n40,2\n", "t,a,b,c\n0,x1,ovf,ovf\n20,1,2,3\n40,2,3,4\n",
     "t,a\n10:00:00.0,oops\n10:00:00.1,1\n10:00:00.2,2\n", "1.5,oops\n2.5,1\n0.5,2\n"],
)  # fmt: skip
def test_a_bad_cell_does_not_make_the_first_row_a_header(text):
    Path("log.csv").write_text(text)
    with pytest.raises(HwnasError, match=r"row [12]: .* not a finite number"):
        read_recording(Path("log.csv"), 50)


@pytest.mark.parametrize(
    ("head", "channels"),
    [
        ("time,1,2,3", "1 2 3"),
        ("time,410,435,460", "410 435 460"),
        ("time (01:00),ax,ay,850", "ax ay 850"),
        ("time,ax,ay,az\n?a,b#,c!,d", "ax ay az"),
        ("Time,Acc,Acc,Acc\nt,x,y,z", "x y z"),
    ],
)
def test_the_header_is_told_from_the_rows_around_it(head, channels):
    Path("log.csv").write_text(f"{head}\n0,1.5,2.5,3.5\n20,4.5,5.5,6.5\n40,7.5,8.5,9.5\n")
    log = read_recording(Path("log.csv"), None)
    assert log.channels == channels.split() and log.values.sum() == 49.5


def test_one_column_with_decimal_commas_is_not_two():
    Path("log.csv").write_text("x\n0,5\n-1,25\n0,045\n")
    with pytest.raises(HwnasError, match=r"row 4: .* '0,045'"):
        read_recording(Path("log.csv"), 50)


@pytest.mark.parametrize("cell", ["{:.2f} g", "x={:.2f}", "10:00:00.123 -> {:.2f}", "A: {:.0f}"])
def test_a_sensor_with_text_around_its_numbers_is_not_dropped(cell):
    with pytest.raises(HwnasError, match=r"row 2: .*'aw'.* not a plain number"):
        log_with("aw", lambda i: cell.format(99 * NOISE[i]), 50)
