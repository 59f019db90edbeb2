"""`hwnas export`: the winner's files for a board."""

from collections.abc import Sequence
from pathlib import Path

from hwnas.cli.arguments import Parser
from hwnas.support.errors import missing_extra, require
from hwnas.support.files import write_atomically

_OTHER_KEYS = "Keys of hwnas fit pass through, such as --target.name to check another board."
NOTABLE_LOSS = 0.01


def main(arguments: Sequence[str]) -> None:
    parser = Parser("export", _OTHER_KEYS)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, help="The folder to write. Default: RUN/export.")
    options, overrides = parser.parse_run_and_keys(arguments)
    # These load Lightning, which --help should not wait for.
    from hwnas.api.exporting import VELA_FILE, export
    from hwnas.api.finalists import load_winner
    from hwnas.cli.finished_run import FinishedRun
    from hwnas.data.base import ImageData
    from hwnas.targets import Analytical

    run, out = FinishedRun(options.run, overrides), options.out or options.run / "export"
    winner, trained = load_winner(options.run)
    target, limits = run.target_and_limits()
    dataset, test = run.read_data(trained.network.architecture.task)
    require(
        (dataset.fingerprint(), dataset.class_names) == (winner.data, trained.classes),
        "The data has changed since the training, so its test split may now hold images that the "
        f"model has seen. Restore it, or run: hwnas train {run.quoted}",
    )
    resize = run.data.resize if isinstance(run.data, ImageData) else "stretch"
    with run.locked():
        card, files = export(trained, target, limits, test, dataset.balanced_metric, resize, print)
        out.mkdir(parents=True, exist_ok=True)
        (out / VELA_FILE).unlink(missing_ok=True)  # an earlier export's would be stale
        for name, content in files.items():
            write_atomically(out / name, content)
    latency = None if isinstance(target, Analytical) else card["costs"].get("latency_ms")
    rows = {
        "Accuracy": f"{card['accuracy_int8']:.2%} int8, {card['accuracy_float']:.2%} float",
        "Flash": f"{card['flash_bytes']:,} bytes",
        "Arena": f"{card['arena_bytes']:,} bytes; allocate {card['device_arena_bytes']:,} on the "
        "device, with the kernels' scratch",
        "Work": f"{card['macs_count']:,} MACs" + (f", roughly {latency:.3g} ms" if latency else ""),
    }
    print(f"Wrote trial {winner.trial} to {out}: {', '.join(files)}")
    for title, text in rows.items():
        print(f"  {title:<10}{text}")
    if card["verified"]:
        print(
            f"Verified: TFLite Micro agrees with PyTorch on {card['agreement']:.1%} of the images."
        )
    else:
        advice = missing_extra("Running it in TFLite Micro", "tflm")
        print(f"This export is unverified: accuracy and arena are predictions. {advice}")
    if card["accuracy_float"] - card["accuracy_int8"] > NOTABLE_LOSS:
        print("Rounding to integers cost more than a point of accuracy on these test images.")
