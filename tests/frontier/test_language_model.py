"""The scorer against a chat server that each test starts on loopback."""

import json
import re
import sys
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.frontier import UCT, Endpoint, LanguageModelProblem, calibrate, search
from hwnas.frontier.endpoint import Usage
from hwnas.frontier.language_model import read_scores
from tests.helpers import ROOT
from tools.benchmarks.testbeds import game24


class Chat(BaseHTTPRequestHandler):
    """Plays the server's `script` first: a reply's text, a status and body, or None for silence."""

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        shown = re.findall(r"^(c\d+): (.*)", body["messages"][0]["content"], re.M)
        seen = {"shown": [text for _, text in shown], "key": self.headers["Authorization"]}
        server.seen.append(body | seen | {"path": self.path})
        scores = {label: server.judge(text, place) for place, (label, text) in enumerate(shown)}
        step = server.script.pop(0) if server.script else json.dumps(scores)
        if step is None:
            server.finished.wait()
            return
        if isinstance(step, str):
            usage = {"prompt_tokens": 30, "completion_tokens": 7}
            step = 200, json.dumps({"choices": [{"message": {"content": step}}], "usage": usage})
        self.send_response(step[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(step[1].encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Chat) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.seen, server.script, server.finished = [], [], threading.Event()
        server.judge = lambda text, place: 10 * int(text[-1]) + 8 * place  # likes what comes last
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.finished.set()
        server.shutdown()


class Digits(LanguageModelProblem):
    root = ""

    def __init__(self, endpoint, word="44", instructions="Find the word."):
        super().__init__(endpoint, instructions, task=f"It is like {{{word}}}.")
        self.word = word

    def children(self, state):
        return [state + digit for digit in "01234"] if len(state) < 2 else []

    def verify(self, state):
        return state == self.word

    def describe(self, state):
        return state


def once(server, **options):
    endpoint = Endpoint("judge", server.url, **options)
    return Digits(endpoint).score("3", np.random.default_rng(0)), endpoint.usage


def test_four_paired_observations_cancel_a_liking_for_late_positions(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    endpoint = Endpoint("judge", server.url, concurrency=1)
    trace = search(Digits(endpoint), UCT(), budget=11)
    assert (trace.solution, trace.calls) == ("44", 8)
    assert endpoint.usage == Usage(requests=8, prompt_tokens=240, completion_tokens=56)
    # Five candidates have a mean position of 2, which is worth 16 points to each.
    scores = [node.score for node in trace.frontiers[0][0]]
    assert scores == pytest.approx([0.16, 0.26, 0.36, 0.46, 0.56])
    a, b, c, d = (request["shown"] for request in server.seen[:4])
    assert (a, c, sorted(a)) == (b[::-1], d[::-1], [*"01234"])
    assert a not in (c, d)
    assert len({request["seed"] for request in server.seen}) == 8
    first = server.seen[0]
    assert (first["path"], first["key"]) == ("/v1/chat/completions", "Bearer none")
    assert (first["model"], first["temperature"]) == ("judge", 0.2)
    assert re.match(r"Find the word.*It is like \{44\}", first["messages"][0]["content"], re.S)
    schema = first["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["c1", "c2", "c3", "c4", "c5"]
    assert search(Digits(endpoint), UCT(), budget=7).calls == 4


def test_the_seed_sets_the_shuffles_whatever_the_concurrency(server):
    def shown(seed, concurrency):
        server.seen.clear()
        endpoint = Endpoint("judge", server.url, cache=False, concurrency=concurrency)
        search(Digits(endpoint), UCT(), budget=4, seed=seed)
        return {request["seed"]: request["shown"] for request in server.seen}

    assert shown(0, 1) == shown(0, 4)
    assert sorted(shown(0, 1).values()) != sorted(shown(1, 1).values())
    assert not Path("user-cache").exists()


def test_the_cache_outlives_an_endpoint_and_mends_itself(server):
    def run(model="judge", **options):
        endpoint = Endpoint(model, server.url, cache="cache", **options)
        assert search(Digits(endpoint), UCT(), budget=8).solution == "44"
        endpoint.close()
        return endpoint.usage

    assert run().requests == 8
    assert run() == Usage(cached=8, cached_tokens=8 * 37)
    damage = "", "[]", '{"format": 1, "reply": "no scores", "tokens": 1}'
    for path, text in zip(Path("cache").iterdir(), damage, strict=False):
        path.write_text(text)
    assert [run().requests, run().requests] == [3, 0]
    assert run("another").requests == run(temperature=0.7).requests == 8


def test_options_add_and_remove_keys_and_observations_stay_apart(server):
    options = {"seed": None, "response_format": None, "max_tokens": 50}
    endpoint = Endpoint("judge", server.url, api_key="secret", options=options, concurrency=1)
    generators = [rng.spawn(1) for rng in np.random.default_rng(0).spawn(4)]
    assert Digits(endpoint).score_frontier(["3"], generators) == [[0.3]] * 4
    assert [request["max_tokens"] for request in server.seen] == [50] * 4  # one prompt, four times
    assert server.seen[0].keys().isdisjoint({"seed", "response_format"})
    assert server.seen[0]["key"] == "Bearer secret"
    stored = [path.read_text() for path in Path().rglob("*.json")]
    assert len(stored) == 4
    assert "secret" not in "".join([*stored, Digits(endpoint).scorer])


def test_failures_and_unusable_replies_are_tried_again_and_counted(server):
    server.script = [(429, "{}"), (503, "{}"), "I like it.", '{"c1": 130}']
    assert once(server) == (0.3, Usage(5, prompt_tokens=90, completion_tokens=21, unparsable=2))
    said = [message["content"] for message in server.seen[-1]["messages"][1:]]
    assert said[::2] == ["I like it.", '{"c1": 130}']
    assert "exactly c1" in said[1]
    assert "from 0 to 100" in said[3]
    assert once(server) == (0.3, Usage(cached=1, cached_tokens=111))


def test_a_server_may_leave_out_the_content_or_the_usage(server):
    replies = [{"choices": [{"message": {"content": text}}]} for text in (None, '{"c1": 5}')]
    server.script = [(200, json.dumps(reply)) for reply in replies]
    assert once(server) == (0.05, Usage(requests=2, unparsable=1))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (["Yes", "No"], "no usable reply in 2 tries.*'No'"),
        ([(500, "busy")] * 2, "answered 500 for judge: busy"),
        ([(400, "no schemas")], "no schemas.*'response_format': None"),
        ([(401, "{}")], "Check api_key"),
        ([(404, "{}")], "model's name"),
        ([(200, "<html>")], "no chat completion, but '<html>'"),
        ([(200, '{"choices": []}')], "no chat completion"),
    ],
)
def test_a_lasting_failure_is_explained_and_not_cached(server, script, message):
    server.script = [*script]
    with pytest.raises(HwnasError, match=message):
        once(server, retries=1)
    assert len(server.seen) == len(script)
    assert once(server)[1].requests == 1


def test_a_silent_server_and_a_stopped_one(server):
    server.script = [None]
    with pytest.raises(HwnasError, match="Raise timeout"):
        once(server, retries=0, timeout=0.05)
    server.finished.set()
    server.shutdown()
    server.server_close()
    with pytest.raises(HwnasError, match="Is the server running"):
        once(server, retries=0)


def test_reading_a_reply():
    chatty = '<think>{"c1": 1, "c2": 1} or {so}</think>\n```json\n{"c2": 7.5, "c1": 100}\n``` {end}'
    assert read_scores(["c1", "c2"], chatty) == [1.0, 0.075]
    assert read_scores(["c1"], '{"scores": {"c1": 0}}') == [0]
    values = "true", '"80"', "NaN", "-1", "null", '1, "c2": 1', ""
    for reply in ("", "[80]", "{}", '{"c1": 80', *(f'{{"c1": {value}}}' for value in values)):
        with pytest.raises(HwnasError):
            read_scores(["c1"], reply)


def test_bad_input_is_refused_before_any_request(server, monkeypatch):
    Path("file").touch()
    for keys, message in [
        ({"model": " "}, "name of a model"),
        ({"base_url": None}, "base_url must"),
        ({"base_url": server.url.removeprefix("http://")}, "base_url must"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "base_url must"),
        ({"temperature": float("nan")}, "temperature must"),
        ({"retries": -1}, "retries must"),
        ({"concurrency": 0}, "above 0"),
        ({"options": {"stream": True}}, "cannot set"),
        ({"options": {"stop": {1}}}, "JSON"),
        ({"api_key": "two\nlines"}, "api_key must"),
        ({"cache": "file"}, "cache cannot be kept"),
    ]:
        with pytest.raises(HwnasError, match=message):
            Endpoint(**{"model": "judge", "base_url": server.url} | keys)
    endpoint = Endpoint("judge", server.url)
    with pytest.raises(HwnasError, match="needs instructions"):
        Digits(endpoint, instructions="")
    with pytest.raises(HwnasError, match="repeats must be even"):
        search(Digits(endpoint), UCT(), 10, repeats=3)
    with pytest.raises(HwnasError, match="describe must return"):
        Digits(endpoint).score("", np.random.default_rng(0))
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(HwnasError, match=r"pip install '\.\[llm\]'"):
        Endpoint("judge", server.url)
    assert not server.seen


def test_a_margin_belongs_to_the_model_and_the_instructions(server):
    endpoint = Endpoint("judge", server.url)
    margin = calibrate([Digits(endpoint, w) for w in ("44", "43", "42")], UCT(), 8, coverage=0.5)
    assert margin.value == pytest.approx(0.1)  # the second of 0, 0.1 and 0.2
    assert search(Digits(endpoint), UCT(), 8, margin).frontiers[1][1] == [False] * 3 + [True] * 2
    for other in (
        Digits(endpoint, instructions="Guess."),
        Digits(Endpoint("another", server.url)),
        Digits(Endpoint("judge", server.url, temperature=1)),
    ):
        with pytest.raises(HwnasError, match="was calibrated for"):
            search(other, UCT(), 8, margin)


def test_the_game_of_24_with_a_model_that_knows(server):
    server.judge = lambda text, _: 90 * game24.solvable(tuple(map(Fraction, text.split(", "))))
    game = game24.LanguageModelGame24(tuple(map(Fraction, (3, 3, 8, 8))), Endpoint("j", server.url))
    trace = search(game, UCT(), budget=100)
    assert (trace.solution, trace.calls, len(server.seen)) == ((24,), 12, 12)


def test_the_manuals_example(server):
    [code] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    server.judge = lambda text, _: 90 * "heat".startswith(text)
    names = {}
    exec(re.sub(r"http://[^\"]*", server.url, code), names)
    assert names["trace"].solution == "heat"
    assert names["endpoint"].usage.requests == names["trace"].calls == 12
