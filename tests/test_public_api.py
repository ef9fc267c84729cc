"""Pins every public name, signature and option.

Programs written against a release must keep working. So in stored/public_api.txt a line may be
added, or may gain an optional argument. Any other change needs its step in CHANGELOG.md.
"""

import dataclasses
import inspect
from pathlib import Path

import typer.main
from pydantic import BaseModel

import wfsl_ext
from wfsl_ext import experiments, heads, paper, protonet
from wfsl_ext.cli.main import app
from wfsl_ext.experiments import results
from wfsl_ext.protonet import run
from wfsl_ext.report import curves, outlook, summary


def signature_of(function):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def describe_class(name, kind):
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("wfsl_ext")]
    members = {k: v for base in ours for k, v in vars(base).items() if not k.startswith("_")}
    fields = []
    if issubclass(kind, BaseModel):
        fields = list(kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
    elif issubclass(kind, Exception):
        yield f"{name} is a {kind.__base__.__name__}"
    elif issubclass(kind, tuple):
        fields = list(kind._fields)
    elif kind is not protonet.ImageDataset:  # Only open_dataset makes one.
        yield name + signature_of(kind.__init__)
    for key, value in members.items():
        if isinstance(value, classmethod) or (inspect.isfunction(value) and "set_" not in key):
            yield f"{name}.{key}{signature_of(getattr(kind, key))}"
        elif isinstance(value, property) or hasattr(value, "attrname"):
            fields.append(key)
    if fields:
        yield f"{name} has {', '.join(fields)}"


def describe():
    for module in (wfsl_ext, heads, paper, protonet, experiments):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(value):
                yield from describe_class(name, value)
            else:
                yield name + ("" if inspect.ismodule(value) else signature_of(value))
    for module in (run, results, summary, outlook, curves):
        for key, value in vars(module).items():
            is_record = inspect.isclass(value) and value.__module__ == module.__name__
            if is_record and value not in (protonet.Run, experiments.Results, run.OtherRunError):
                yield from describe_class(f"record {key}", value)
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            required = " (required)" if option.required else ""
            yield f"wfsl {name} {'/'.join(option.opts + option.secondary_opts)}{required}"


def test_the_public_interface_is_as_pinned():
    pinned = (Path(__file__).parent / "stored" / "public_api.txt").read_text().splitlines()
    assert sorted(describe()) == pinned
