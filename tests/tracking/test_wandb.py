"""Real W&B clients, offline or against a server on the loopback interface."""

import json
import math
import os
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from tests.helpers import ROOT, summary_of
from tests.stoppers.curves import write_curves

BLOCK = 32768


@pytest.fixture(autouse=True)
def without_openai(monkeypatch):
    """Once another test has imported it, W&B prints an advertisement."""
    monkeypatch.delitem(sys.modules, "openai", raising=False)


def logged(folder):
    """The config, history and summary in an offline run's LevelDB-style log."""
    [path] = Path(folder).glob("wandb/offline-run-*/run-*.wandb")
    data, position, payload = path.read_bytes(), 7, b""
    config, history, summary = {}, [], {}

    def values(items):
        return {
            item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items
        }

    while position + 7 <= len(data):
        if (left := -position % BLOCK) and left < 7:
            position += left
            continue
        _, length, part = struct.unpack_from("<IHB", data, position)
        payload += data[position + 7 : position + 7 + length]
        position += 7 + length
        if part in (1, 4):  # whole, or the last piece
            record, payload = Record.FromString(payload), b""
            config |= {item.key: json.loads(item.value_json) for item in record.run.config.update}
            summary |= values(record.summary.update)
            history += [values(record.history.item)] if record.HasField("history") else []
    return config, history, summary


@pytest.fixture
def sweep_server(table_csv):
    """Hands out two members of the shipped sweep, with a table standing in for CIFAR-10."""
    sweep = yaml.safe_load((ROOT / "configs/sweeps/delta_tau.yaml").read_text())
    sweep["command"] += ["--space=Table", f"--space.path={table_csv}", "--objective=Accuracy"]
    sweep["command"] += ["--max_proposals=130"]
    members = [{k: p["values"][i] for k, p in sweep["parameters"].items()} for i in (0, -1)]
    commands = [
        {"type": "run", "run_id": f"member{i}", "program": "", "args": {k: {"value": v} for k, v in m.items()}}
        for i, m in enumerate(members)
    ]  # fmt: skip

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            query, data = request["query"], {"viewer": {"id": "1", "entity": "me"}}
            if "agentHeartbeat" in query:
                busy = json.loads(request["variables"]["runState"])
                due = [] if busy else [commands.pop(0) if commands else {"type": "exit"}]
                data = {"agentHeartbeat": {"agent": {"id": "a"}, "commands": json.dumps(due)}}
            elif "createAgent" in query:
                data = {"createAgent": {"agent": {"id": "a"}}}
            elif "sweep(" in query:
                found = {"id": "s", "name": "s", "config": yaml.dump(sweep), "runs": {"edges": []}}
                data = {"project": {"sweep": found}}
            body = json.dumps({"data": data}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", members
        server.shutdown()


def test_a_real_agent_runs_the_shipped_sweep(sweep_server):
    url, members = sweep_server
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"WANDB_BASE_URL": url, "WANDB_MODE": "offline", "WANDB_API_KEY": "k" * 40}
    agent = subprocess.run(
        [sys.executable, "-m", "wandb", "agent", "--count", "2", "me/project/sweep"],
        env={**os.environ, **settings, "PATH": path}, capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert agent.returncode == 0, agent.stderr
    for index, member in enumerate(members):
        folder = f"runs/sweep/member{index}"
        (config, history, totals), summary = logged(folder), summary_of(folder)
        assert member.items() <= config.items()
        assert (len(history), summary["tau"], config["filter"]) == (130, member["gate.tau"], "ACI")
        last = history[-1]
        assert last["coverage_target"] == 1 - member["filter.delta"]
        assert (last["coverage"], last["prune_rate"]) == (
            summary["coverage"],
            summary["prune_rate"],
        )
        assert last["best_reward"] == last["best_accuracy"] == summary["best"]["reward"]
        assert "offset" in last
        assert totals["trials"]["nrows"] == 130


LOGGED_OUT_AND_THEN_SERVER_DOWN = """
import os, sys
from hwnas.cli import main
from hwnas.tracking import weights_and_biases

def fit(folder):
    assert not main(["fit", "--config=table", *sys.argv[1:], f"--run_dir={folder}"])

weights_and_biases.CONNECT_TIMEOUT_S = 5
home = {name: os.environ.pop(name, "") for name in ("HOME", "XDG_CACHE_HOME", "WANDB_CACHE_DIR")}
fit("logged-out")  # it must be as quiet without a home folder
os.environ.update({name: value for name, value in home.items() if value}, WANDB_API_KEY="k" * 40)
fit("server-down")
"""


def test_without_a_login_or_a_server_it_goes_offline_with_one_line(table_csv, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    command = [sys.executable, "-c", LOGGED_OUT_AND_THEN_SERVER_DOWN]
    command += [f"--space.path={table_csv}", "--max_evaluations=5"]
    with socket.socket() as server:  # bound and not listening, so it refuses every connection
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.stderr == ""
    logged_out, server_down = (line for line in done.stdout.splitlines() if "is offline" in line)
    assert "not logged in" in logged_out and "not logged in" not in server_down
    assert len(logged("logged-out")[1]) == len(logged("server-down")[1]) == 5


def test_it_logs_the_rungs_and_what_stopping_cost(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    keys = f"--space.path={write_curves(tmp_path / 'curves.csv')}", "--space.epochs=10"
    keys += "--stopper=Halving", "--proposer=Random", "--max_evaluations=5", "--run_dir=run"
    assert cli("fit", "--config=table", *keys)[::2] == (0, "")
    (config, history, totals), summary = logged("run"), summary_of("run")
    assert (config["stopper"], len(history)) == ("Halving", summary["proposed"])
    assert history[-1]["stopped_early"] == summary["stopped_early"] > 0
    assert history[-1]["training_cost"] == pytest.approx(summary["training_cost"])
    assert totals["rungs"]["nrows"] == len(Path("run/rungs.csv").read_text().splitlines()) - 1


def test_a_last_upload_that_stalls_is_given_up_with_the_command_that_ends_it(
    cli, table_csv, monkeypatch
):
    limits, finish = [], wandb.Run.finish

    def stalled(run, **options):
        limits.append((run.settings.finish_timeout, run.settings.finish_timeout_raises))
        finish(run, **options)
        raise TimeoutError

    monkeypatch.setattr(wandb.Run, "finish", stalled)
    keys = f"--space.path={table_csv}", "--max_evaluations=2", "--wandb.mode=offline"
    status, output, _ = cli("fit", "--config", "table", *keys)
    assert (status, limits) == (0, [(60, True)])
    assert "To upload the rest: wandb sync" in output


def test_a_stalled_run_is_tagged_and_leaves_no_coverage_to_plot(cli, table_csv, monkeypatch):
    tags, finish = [], wandb.Run.finish
    monkeypatch.setattr(
        wandb.Run, "finish", lambda run, **k: (tags.extend(run.tags), finish(run, **k))
    )
    keys = f"--space.path={table_csv}", "--proposer=Random", "--filter=ACI", "--filter.gamma=50"
    keys += "--gate.warmup=20", "--gate.tau=0", "--max_proposals=60", "--wandb.mode=offline"
    assert "Stalled " in cli("fit", "--config=table", *keys, "--run_dir=run")[1]
    (_, history, totals), summary = logged("run"), summary_of("run")
    assert (history[20]["stalled"], history[20]["coverage"]) == (0, summary["coverage"])
    for last in (history[-1], totals):
        assert (last["stalled"], last["coverage_count"]) == (1, 1)
        assert math.isnan(last["coverage"])
    assert tags == ["stalled"]
