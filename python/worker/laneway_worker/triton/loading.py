"""Loads a TritonPythonModel, and chooses how to serve it."""

import json
import sys
from collections.abc import Callable
from types import ModuleType

from ..channel import Channel
from ..declaration import Declaration
from ..errors import ModelError
from . import calls, utils
from .batches import BatchRunner
from .config import ModelConfig, declare, is_batched, is_decoupled, settle_instances
from .decoupled import DecoupledRunner
from .model import LoadedModel


def load(
    channel: Channel, file: str, run_file: Callable[[str, str], ModuleType]
) -> tuple[Declaration, Callable[[], None]]:
    """What the model takes and gives, and the function that serves it."""
    setup, triton = channel.setup, channel.setup["triton"]
    calls.connect(setup)
    sys.modules["triton_python_backend_utils"] = utils
    # The version's folder is a package too, so that relative imports work.
    sys.path.insert(1, triton["folder"])
    model_class = getattr(run_file(file, str(triton["version"])), "TritonPythonModel", None)
    if not isinstance(model_class, type) or not hasattr(model_class, "execute"):
        raise ModelError("it has no class named TritonPythonModel with a method execute")

    config = json.loads(triton["config"])
    notes = []
    if setup["device"] == "cpu" and any(g["kind"] == "KIND_GPU" for g in config["instance_group"]):
        notes.append("its KIND_GPU instances are told KIND_CPU, since the server is on the CPU")
    instances = settle_instances(config, setup["device"])
    batched_by_file = is_batched(config)
    if hasattr(model_class, "auto_complete_config"):
        completed = model_class.auto_complete_config(ModelConfig(config))
        if not isinstance(completed, ModelConfig):
            raise ModelError("auto_complete_config must return the configuration that it is given")
        config = completed.as_dict()
    if is_batched(config) and is_decoupled(config):
        notes.append("it is decoupled, and so gets one request at a time, despite dynamic_batching")
    elif is_batched(config) and not batched_by_file:
        notes.append("it is batched only if config.pbtxt has dynamic_batching and max_batch_size")
    declared = declare(config, [f"model {setup['name']}: {note}" for note in notes])
    setup["decoupled"] = declared.streams

    # A configuration may ask for more instances than the file does.
    index = triton["instance"]
    name, kind = (
        instances[index]
        if index < len(instances)
        else (f"{setup['name']}_{index}", instances[-1][1])
    )
    instance = model_class()
    if hasattr(instance, "initialize"):
        instance.initialize(
            {
                "model_config": json.dumps(config),
                "model_instance_kind": kind,
                "model_instance_name": name,
                "model_instance_device_id": setup["device"].partition(":")[2] or "0",
                "model_repository": triton["folder"],
                "model_version": str(triton["version"]),
                "model_name": setup["name"],
            }
        )
    model = LoadedModel(channel, instance, declared, file)
    return declared, (DecoupledRunner if declared.streams else BatchRunner)(model).serve
