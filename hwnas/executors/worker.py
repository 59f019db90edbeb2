"""The program in each of `Processes`' workers. Its parent, and only it, sends it pickles."""

import gc
import os
import pickle
import queue
import sys
import threading
from typing import Any

import cloudpickle

from hwnas.events import listening
from hwnas.support.errors import HwnasError
from hwnas.support.loading import collection_paused
from hwnas.trials.evaluator import attempt


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever training code prints must stay out of the replies
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)  # the pipe closes when the parent dies, however it dies

    def reply(message: object) -> None:
        try:
            replies.write(cloudpickle.dumps(message))  # in one piece, whichever thread emits
            replies.flush()
        except BrokenPipeError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    sys.path[:], shipment, threads = inbox.get()
    try:
        with collection_paused():
            evaluator = pickle.loads(shipment)
    except Exception as error:
        reply(HwnasError(f"A worker cannot load the training code: {error!r}."))
        return
    del shipment
    gc.freeze()  # the collection after each training then skips the libraries' objects
    reply(None)
    while True:
        try:
            with listening(reply):
                reply(attempt(evaluator, inbox.get(), threads))
        except HwnasError as error:
            reply(error)
