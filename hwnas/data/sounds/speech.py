"""Synthetic talk for a wake word to ignore. Two Piper voices say random syllables, which takes no
text and no dictionary, and has the sounds of English in orders that no short list of words has."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwnas.data.signals.samples import resampled
from hwnas.data.sounds.files import as_pcm
from hwnas.events import notify
from hwnas.support.cores import cores
from hwnas.support.errors import HwnasError, missing_extra
from hwnas.support.files import write_atomically
from hwnas.support.hub import downloaded_file
from hwnas.support.seeding import generator

REPOSITORY = "rhasspy/piper-voices@787e2bde51f316fdd6727dbe37b765f37c766413"
VOICES = [f"en/en_US/{name}/medium/en_US-{name}-medium.onnx" for name in ("john", "ljspeech")]
RATE, SENTENCES, WORDS, MAKING_S = 16_000, 20, 10, 25.0
VERSION = 1  # of the stored samples
NOISE_SCALE, RHYTHM_NOISE = 0.667, 0.8  # Piper's own
SLOWNESS, SPEED, PEAK, HISS = (0.9, 1.3), (0.88, 1.12), (2000, 20_000), 5
# In the phonetic alphabet. A dash is no sound, and one that is listed twice is twice as likely.
_ONSETS = "p t t k b d d ɡ m n n f v s s z ʃ h l l ɹ ɹ w j ð θ tʃ dʒ st tɹ pl kɹ sp bɹ fl - - - -"  # noqa: RUF001
_VOWELS = "ɪ iː ɛ æ ɑː ʌ ʊ uː ɔː ɜː eɪ aɪ oʊ aʊ ɔɪ"  # noqa: RUF001
_WEAK_VOWELS = "ə i ɚ ɪ oʊ"  # noqa: RUF001
_CODAS = "t d n m s z k p l ɹ ŋ v f st nd nt" + " -" * 12
_STRESS = "ˈ"  # noqa: RUF001


def is_installed() -> bool:
    return find_spec("onnxruntime") is not None


def is_made() -> bool:
    return _path().is_file()


@lru_cache(2)
def spoken(rate: float) -> NDArray[np.int16]:
    """About three minutes, by sample and channel. They are made once on a machine."""
    samples = np.load(_path()) if is_made() else _made()
    return as_pcm(resampled(samples.astype(np.float32), RATE, rate))[:, None]


def _made() -> NDArray[np.int16]:
    if not is_installed():
        raise missing_extra("augmentation.speech", "speech")
    voices = [[downloaded_file(REPOSITORY, one + end) for end in ("", ".json")] for one in VOICES]
    notify("Making synthetic speech for the model to ignore. It is kept for later runs.")
    samples = as_pcm(np.concatenate([said for files in voices for said in _said_by(*files)]))
    np.save(content := io.BytesIO(), samples)
    with suppress(OSError, HwnasError):  # it can be made again
        _path().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_path(), content.getvalue())
    return samples


def _path() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "hwnas", f"speech-{VERSION}.npy")


def _said_by(model: Path, settings: Path) -> Iterator[NDArray[np.float64]]:
    import onnxruntime

    onnxruntime.set_seed(0)
    onnxruntime.disable_telemetry_events()
    options, rng = onnxruntime.SessionOptions(), generator(0, model.name)
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    voice = json.loads(settings.read_text("utf-8"))
    numbers = voice["phoneme_id_map"]
    for _ in range(SENTENCES):
        text = " ".join(_word(rng) + "," * (rng.random() < 0.25) for _ in range(WORDS))
        ids = [number for sound in f"^{text}." for number in numbers[sound] + numbers["_"]]
        ids += numbers["$"]
        scales = np.array([NOISE_SCALE, rng.uniform(*SLOWNESS), RHYTHM_NOISE], np.float32)
        inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        # Played faster or slower, it is the voice of a smaller or a larger person.
        rate = voice["audio"]["sample_rate"] * round(rng.uniform(*SPEED), 2)
        said = resampled(session.run(None, inputs)[0].ravel(), rate, RATE)
        yield said / abs(said).max() * rng.uniform(*PEAK) + rng.normal(0, HISS, len(said))


def _word(rng: np.random.Generator) -> str:
    parts = [_ONSETS, _STRESS, _VOWELS, _CODAS] + [_WEAK_VOWELS, _CODAS] * (rng.random() < 0.4)
    return "".join(rng.choice(part.split()) for part in parts).replace("-", "")
