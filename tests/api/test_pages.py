"""The pages of a searched and trained run, of its evaluation and of a comparison, in a browser."""

import shutil
from pathlib import Path

import hwnas
from hwnas.runs.assessment import Assessment


def test_the_verdict_follows_the_run_from_its_search_to_its_training(searched, trained, browser):
    seen = browser.look_at(hwnas.report(searched / "run", out="searched.html"))
    assert "No model is fully trained yet" in seen.verdict and "hwnas train" in seen.verdict
    assert seen.highlights["With TFLite Micro"] == "Fits" and "The proposer Guided" in seen.text

    seen, winner = browser.look_at(hwnas.report(trained)), hwnas.Run(trained).winner
    assert "hwnas export run" in seen.verdict and "95% interval" in seen.verdict
    assert "It fits the stm32f401re with TFLite Micro and with the C library." in seen.verdict
    sizes = Assessment.read(trained, winner).splits
    assert sizes["train"] + sizes["searched"] + winner.validation_images == 400
    assert f"Training\n{sizes['train']} examples." in seen.text


def test_the_pages_of_an_evaluation_and_of_a_comparison(searched, trained, browser):
    found = hwnas.evaluate(trained, searched / "data.npz")
    seen = browser.look_at(found.page)
    assert seen.highlights["Accuracy"] == f"{found.score:.0%}"
    assert "How often it answers" in seen.highlights and "pictures of your data" in seen.verdict
    seen = browser.look_at(hwnas.report(trained, Path(shutil.copytree(trained, "copy"))))
    assert "level with 1 other. Against copy, that could be chance." in seen.verdict
    assert {"Least RAM", "Least flash"} < seen.highlights.keys()
