"""The commands, and the help that lists them."""

from hwnas.config.shipped import config_names

COMMANDS = {
    "build": "Turn data into a verified model for a board, in the time that you allow.",
    "inspect": "Say what is in the data, and what is wrong with it.",
    "fit": "Search for an architecture, or resume a search.",
    "sweep": "Run the grid of a W&B sweep file here, with no account, and compare the results.",
    "report": "Write an HTML page about one run, or one that compares many.",
    "replay": "Try filters, deltas and taus on a fully evaluated run, with no training.",
    "train": "Fully train a run's best candidates, and pick the winner.",
    "export": "Write the winner as a C library, TFLite and ONNX, and verify them.",
    "compile": "Write a quantized .tflite classifier as a C library, with no interpreter.",
    "predict": "Give the answers of a run's integer model for files, as the board would.",
    "evaluate": "Score a run's integer model on other labelled data, and say what to collect.",
    "suggest": "List the unlabelled files that are most worth labelling.",
    "boards": "List the built-in boards, and the room that each leaves for a model.",
    "calibrate": "Fit a latency model to timings from your own device.",
    "margin": "Calibrate the margin by which a tree search prunes branches.",
}


def usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: hwnas COMMAND [options]\n\n"
        "Hardware-aware architecture search that skips hopeless candidates with a calibrated risk."
        f"\n\ncommands:\n{commands}\n\n"
        "Start with:  hwnas build Digits --board=nrf52840 --time=1m\n"
        "Or search:   hwnas fit --config quickstart\n"
        "Options:     hwnas COMMAND --help\n"
        f"Configs:     {', '.join(config_names())}"
    )
