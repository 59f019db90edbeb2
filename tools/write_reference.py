"""Writes the manual's reference pages from the code's own help and docstrings."""

import argparse
import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import board_reference
from docstring_parser import google, parse_from_object
from jsonargparse import ArgumentParser

from hwnas.cli import commands
from hwnas.cli.summaries import COMMANDS
from hwnas.config.lightning_cli import GROUPS, PARTS, Parsed
from hwnas.reports import models
from hwnas.reports.entries import COLUMNS
from hwnas.runs.events import KINDS
from hwnas.training.trainers import DEFAULTS

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
NOTICE = "<!-- tools/write_reference.py writes this page from the code. -->"
PACKAGES = "spaces targets objectives proposers conformal stoppers executors data tasks training"
FIT = """```text
hwnas fit --config NAME [--KEY=VALUE ...]
```

`--config` takes a file or a shipped config's name. Any of [the keys](keys.md) can follow it.
`--print_config` prints the result, and runs nothing."""
KEYS = """These are the keys of `hwnas fit` with their defaults, which a config may change.
[Running searches](running.md#configs-and-overrides) shows how to set them."""
JOURNAL = """`journal.jsonl` is the append-only record of a run. Each line is a JSON object whose
`event` names one of the kinds below, and an older journal may lack fields that have a default."""
API = """These names and the classes in [keys](keys.md) are public, and all others are internal.
[Running searches](running.md#from-python) and [extending](extending.md) have examples."""
FORMATS = (
    "An earlier format is upgraded as it is read, a later one is refused, and none is a pickle."
)

# By section and module. A class shows the members in its brackets, or else all that are documented.
PUBLIC = {
    "Functions": {
        "hwnas": """build inspect fit sweep report replay train front export compile predict
            evaluate suggest calibrate margin load_model""",
    },
    "Results": {
        "hwnas": "Run Trial HwnasError",
        "hwnas.data.inspection": "Inspection",
        "hwnas.data.findings": "Finding",
        "hwnas.pipeline.sweep": "Sweep Member",
        "hwnas.search.replay": "Replay",
        "hwnas.runs.front": "Point",
        "hwnas.pipeline.export": "Export",
        "hwnas.api.compiling": "Library",
        "hwnas.pipeline.evaluating.evaluation": "Evaluation",
    },
    "Events": {
        "hwnas.events": """Event Notice StageBegan StageEnded TrialEnded SearchProgress
            TrainingProgress""",
    },
    "Your own training": {
        "hwnas": "Search",
        "hwnas.spaces": "Grid",
        "hwnas.integrations.optuna": "optimize RacePruner",
    },
    "Parts of a search": {
        "hwnas.spaces": """Space[next_knob,costs,features,depth,ladders,shortlist,sample,mutate,
            complete,leaves] NetworkSpace[architecture,sources] Knob[ordered,quantization]""",
        "hwnas.conformal": """Filter[compute_bounds,on_calibrate,on_update,skip,calibrate,bound,
            update,default_warmup,min_warmup,default_audit_rate] Query Bound""",
        "hwnas.proposers": "Proposer[ask,start,note,tell,directed,out_of_order,ready]",
        "hwnas.proposers.base": "View[problem,bounds,seed]",
        "hwnas.stoppers": "Stopper",
        "hwnas.stoppers.base": "Curve Judgement",
        "hwnas.targets": "Target[costs,estimate,limits]",
        "hwnas": "Objective[penalty,cost_names,reward]",
        "hwnas.executors": "Executor[start,submit,collect,close,window,wants_work] attempt",
    },
    "Networks and training": {
        "hwnas.architecture": "Architecture[pretrained] Block",
        "hwnas.architecture.graph": "lower",
        "hwnas.networks.pretrained": "Pretrained[name,model,architecture]",
        "hwnas.training": "Loss",
        "hwnas.data.batches": "Batch",
    },
    "Tasks and data": {
        "hwnas.tasks": "Task",
        "hwnas.data": """DataReader[read] Source[class_names,names,keys]
            Examples[of,targets,origin] ModelInput[contract] UnreadableError
            InputKind[name,load,c_template,samples,zero_level,scaling,contract,varied,faults,
            display,traits]""",
    },
    "Contract checks": {
        "hwnas.testing": """check_space check_filter check_proposer check_target check_objective
            check_task check_input_kind""",
    },
    "Frontier pruning": {
        "hwnas.frontier": """TreeProblem search Trace calibrate calibrate_margin deficit Margin TopK
            Controller UCT PUCT LATS ToolTree BestFirst Levin LanguageModelProblem Endpoint[model,
            base_url,api_key,temperature,options,cache,retries,timeout,concurrency,usage]
            eliminate""",
    },
}
VERSIONS = {
    "journal.jsonl": "runs.events:FORMAT",
    "summary.json": "runs.folder:SUMMARY_FORMAT",
    "card.json": "runs.folder:CARD_FORMAT",
    "winner.json": "runs.winner:FORMAT_VERSION",
    "assessment.json": "runs.assessment:FORMAT_VERSION",
    "model.npz": "networks.quantized_model:FORMAT_VERSION",
    "examples.json": "data.splitting.remembered:FORMAT",
    "seen.npz": "pipeline.other_data.seen:FORMAT",
    "test_sample.npz": "pipeline.evidence:FORMAT",
    "recalibration.json": "runs.recalibration:FORMAT_VERSION",
    "origin.json": "pipeline.building.earlier:FORMAT",
    "latency.json": "targets.latency:FORMAT_VERSION",
    "margin.json": "frontier.pruning:FORMAT_VERSION",
}


def flowing(text: str | None) -> str:
    return " ".join((text or "").split())


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    top = [" | ".join(header), " | ".join(["---"] * len(header))]
    return ["\n".join(f"| {line} |" for line in top + lines)] if lines else []


def literal(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def description(thing: object) -> list[str]:
    text = google.parse(inspect.getdoc(thing)).description
    return [text.strip()] if text else []


def meanings(thing: object) -> dict[str, str]:
    """The documented arguments and attributes, by name."""
    found = parse_from_object(thing, google.DocstringStyle.GOOGLE).params
    return {one.arg_name: flowing(one.description) for one in found}


def named(header: str, texts: dict[str, str]) -> list[str]:
    """A table of names and meanings. Several names may share a row."""
    rows = [[re.sub(r", (?![^(]*\))", "`, `", f"`{name}`"), text] for name, text in texts.items()]
    return table([header, "Meaning"], rows)


def command(name: str) -> list[str]:
    if name == "fit":
        return ["## fit", COMMANDS[name], FIT]
    parser = commands.parser(name)
    options = [action for action in parser._actions if action.dest != "help"]
    # Python's versions differ in how they write a usage line.
    places = [a for a in options if not a.option_strings]
    spelled = {None: "{}", "+": "{}...", "?": "[{}]"}
    words = [spelled[a.nargs].format(a.metavar or a.dest.upper()) for a in places]
    usage = " ".join([parser.prog, *words, *["[OPTIONS]"] * (len(options) > len(places))])
    rows = [
        [
            ", ".join(f"`{word}`" for word in a.option_strings or [a.metavar or a.dest.upper()]),
            a.help,
        ]
        for a in options
    ]
    parts = [f"## {name}", COMMANDS[name], f"```text\n{usage}\n```"]
    return parts + table(["Argument", "Meaning"], rows) + [parser.epilog] * bool(parser.epilog)


def key_rows(actions: Iterable[argparse.Action]) -> list[str]:
    def default(action: argparse.Action) -> str:
        if action.dest == "cache_dir":
            return "In the user's cache"
        return "Required" if action.default is argparse.SUPPRESS else literal(action.default)

    rows = [[f"`{a.dest}`", default(a), flowing(a.help)] for a in actions]
    return table(["Key", "Default", "Meaning"], rows)


def class_keys(kind: type, key: str) -> list[str]:
    parser = ArgumentParser()
    added = parser.add_class_arguments(kind, key)
    actions = [action for action in parser._actions if action.dest in added]
    required = inspect.signature(kind).parameters
    for action in actions:
        parameter = required.get(action.dest.removeprefix(f"{key}."))
        if parameter and parameter.default is parameter.empty:
            action.default = argparse.SUPPRESS
    return [*description(kind), *key_rows(actions)]


def keys() -> list[str]:
    parser = Parsed([]).parser
    plain = [
        action
        for action in parser._actions
        if hasattr(action, "_typehint") and "." not in action.dest and action.dest not in PARTS
        if action.help != argparse.SUPPRESS
    ]
    packages = [import_module(f"hwnas.{name}") for name in PACKAGES.split()]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    parts = ["# Keys", KEYS, *key_rows(plain)]
    for key, (base, default, purpose) in PARTS.items():
        parts += [f"## {key}", f"{purpose}." + f" The default is `{default}`." * bool(default)]
        for kind in public:
            is_part = inspect.isclass(kind) and issubclass(kind, base)
            if is_part and not inspect.isabstract(kind) and kind.__name__ != "Grid":
                parts += [f"### {kind.__name__}", *class_keys(kind, key)]
    for key, group in GROUPS.items():
        parts += [f"## {key}", *class_keys(group, key)]
    changed = [[f"`trainer.{key}`", literal(value)] for key, value in DEFAULTS.items()]
    trainer = "Any argument of Lightning's `Trainer`. These defaults differ from Lightning's."
    return [*parts, "## trainer", trainer, *table(["Key", "Default"], changed)]


def event(name: str, kind: type) -> list[str]:
    texts, rows = meanings(kind), []
    for one in fields(kind):
        default = one.default if one.default_factory is MISSING else one.default_factory()
        shown = "" if default is MISSING or one.name == "hwnas" else literal(default)
        rows.append([f"`{one.name}`", json_type(one.type), shown, texts[one.name]])
    header = ["Field", "Type", "Default", "Meaning"]
    return [f"## {name}", *description(kind), *table(header, rows)]


def json_type(hint: object) -> str:
    origin, arguments = getattr(hint, "__origin__", hint), getattr(hint, "__args__", ())
    names = {"Mapping": "object", "Sequence": "list", "str": "text", "int": "integer"}
    names |= {"float": "number", "bool": "boolean", "NoneType": "null"}
    if known := names.get(getattr(origin, "__name__", "")):
        return known
    return " or ".join(
        literal(one) if isinstance(one, str) else json_type(one) for one in arguments
    )


def section(one: board_reference.Section) -> list[str]:
    rows = ([*row.values()] for row in one.rows)
    return [f"## {one.title}", one.introduction, *table([*one.rows[0]], rows)]


def call(name: str, function: Any) -> str:
    """A signature with its defaults, and without its types."""
    signature = inspect.signature(function)
    kept = [
        one.replace(annotation=one.empty)
        for one in signature.parameters.values()
        if one.name not in ("self", "cls")
    ]
    return name + re.sub(r"\w+Path\((.*?)\)", r"\1", str(inspect.Signature(kept)))


def members(kind: type, wanted: list[str]) -> dict[str, str]:
    found = {name: (name, text) for name, text in meanings(kind).items()}
    for name in wanted or [name for name in vars(kind) if not name.startswith("_")]:
        member = getattr(kind, name, None)
        is_method = inspect.isroutine(member)
        if (is_method or isinstance(member, property)) and member.__doc__:
            needed = "Required. " * (name in getattr(kind, "__abstractmethods__", ()))
            text = needed + flowing(description(member)[0])
            found[name] = call(name, member) if is_method else name, text
    return dict(found[name] for name in wanted or found)


def entry(module: str, name: str, wanted: list[str], is_result: bool) -> list[str]:
    thing, usage = resolve_name(f"{module}:{name}"), f"{module}.{name}"
    is_class = inspect.isclass(thing)
    if not is_class or ("__init__" in vars(thing) and not (is_result and is_dataclass(thing))):
        usage = call(usage, thing.__init__ if is_class else thing)
    if not is_class:
        returned = inspect.formatannotation(inspect.signature(thing).return_annotation)
        usage += " -> " + re.sub(r"(\w+\.)+|['\"~]", "", returned)
    usage = textwrap.fill(usage, 100, subsequent_indent="    ", break_on_hyphens=False)
    texts = members(thing, wanted) if is_class else meanings(thing)
    return [f"### {name}", f"```text\n{usage}\n```", *description(thing), *named("Name", texts)]


def api() -> list[str]:
    parts = ["# The Python API", API]
    for title, modules in PUBLIC.items():
        parts.append(f"## {title}")
        for module, names in modules.items():
            for name, wanted in re.findall(r"(\w+)(?:\[(.*?)\])?", names, re.S):
                parts += entry(module, name, re.findall(r"\w+", wanted), title == "Results")
    return parts


def gathered(title: str) -> dict[str, str]:
    """The entries of every docstring's section with this title, from the code that writes them."""
    parser = google.GoogleParser([google.Section(title, "param", google.SectionType.MULTIPLE)])
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "hwnas").rglob("*.py"))
    trees = (ast.parse(source) for source in sources if f"{title}:\n" in source)
    entries = (
        (one.arg_name, flowing(one.description))
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Module | ast.FunctionDef)
        for one in parser.parse(ast.get_docstring(node)).params
    )
    return dict(sorted(entries))


def record(heading: str, name: str) -> list[str]:
    kind = resolve_name(f"hwnas.runs.{name}")
    return [heading, *description(kind), *named("Field", meanings(kind))]


def files() -> list[str]:
    versions = [[f"`{file}`", str(resolve_name(f"hwnas.{at}"))] for file, at in VERSIONS.items()]
    return [
        *["# A run's files", *named("File", gathered("Files"))],
        *record("## summary.json", "summary:Summary"),
        *record("## winner.json", "winner:Winner"),
        *record("### finalists", "winner:Finalist"),
        *["## card.json", *named("Field", gathered("Card"))],
        *record("### sure, for a classifier", "threshold:Threshold"),
        *record("### sure.events", "threshold:Events"),
        *record("### sure.events.pace", "threshold:Pace"),
        "## The table of runs",
        f"`hwnas report --out=runs.csv` writes {', '.join(map(literal, COLUMNS))}, and for trained "
        f"models {', '.join(map(literal, models.COLUMNS))}.",
        *["## Formats", FORMATS, *table(["File", "Format"], versions)],
    ]


def pages() -> dict[Path, str]:
    opening = ["# Commands", "`hwnas COMMAND --help` prints the same."]
    journal = ["# The journal", JOURNAL]
    boards = ["# Boards, cores and operators"]
    contents = {
        "boards": boards + [part for one in board_reference.sections() for part in section(one)],
        "commands": opening + [part for name in COMMANDS for part in command(name)],
        "keys": keys(),
        "api": api(),
        "files": files(),
        "journal": journal + [part for pair in KINDS.items() for part in event(*pair)],
    }
    return {
        DOCS / f"{name}.md": "\n\n".join([NOTICE, *parts]) + "\n"
        for name, parts in contents.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
