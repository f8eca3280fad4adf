"""A model's config.pbtxt, as a dict: completing it, and what it declares."""

from typing import Any

from ..channel import MAX_RANK, MAX_TENSORS
from ..declaration import Declaration
from ..errors import ModelError
from ..tensors import Spec
from .values import DATATYPES

Config = dict[str, Any]
TYPE_NAMES = {f"TYPE_{name}".replace("BYTES", "STRING"): name for name in DATATYPES}


def is_decoupled(config: Config) -> bool:
    return bool(config.get("model_transaction_policy", {}).get("decoupled", False))


class ModelConfig:
    """What auto_complete_config is given. It may add to the file, and never contradict it."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def as_dict(self) -> Config:
        return self._config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        if self._config["max_batch_size"] > max_batch_size:
            raise ValueError(f"config.pbtxt has a max_batch_size over {max_batch_size}")
        self._config["max_batch_size"] = self._config["max_batch_size"] or int(max_batch_size)

    def set_dynamic_batching(self) -> None:
        self._config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, bool]) -> None:
        policy = self._config.setdefault("model_transaction_policy", transaction_policy_dict)
        if policy != transaction_policy_dict or set(policy) - {"decoupled"}:
            raise ValueError(f"the transaction policy cannot be {transaction_policy_dict}")

    def add_input(self, input: Config) -> None:  # noqa: A002
        self._add("input", input, {"optional"})

    def add_output(self, output: Config) -> None:
        self._add("output", output, set())

    def _add(self, kind: str, tensor: Config, other_keys: set[str]) -> None:
        if set(tensor) - other_keys != {"name", "data_type", "dims"}:
            raise ValueError(f"an {kind} has a name, a data_type and dims, and this is {tensor}")
        tensor = {**tensor, "dims": list(tensor["dims"])}
        known = next((each for each in self._config[kind] if each["name"] == tensor["name"]), None)
        if known is None:
            self._config[kind].append(dict.fromkeys(other_keys, False) | tensor)
            return
        for key, value in tensor.items():
            if known[key] not in (value, "TYPE_INVALID", [], False):
                raise ValueError(f"the {kind} {known['name']!r} already has the {key} {known[key]}")
            known[key] = value


def settle_instances(config: Config, device: str) -> list[tuple[str, str]]:
    """Fills in the instance groups, and returns each instance's name and kind."""
    groups = config["instance_group"] = config["instance_group"] or [{"kind": "KIND_AUTO"}]
    instances = []
    for number, group in enumerate(groups):
        if group["kind"] in ("KIND_AUTO", "KIND_GPU"):
            group["kind"] = "KIND_CPU" if device == "cpu" else "KIND_GPU"
        group["gpus"] = [int(device.partition(":")[2])] if group["kind"] == "KIND_GPU" else []
        group["name"] = group.get("name") or f"{config['name']}_{number}"
        group["count"] = max(group.get("count", 1), 1)
        kind = group["kind"].removeprefix("KIND_")
        instances += [(f"{group['name']}_{i}", kind) for i in range(min(group["count"], 64))]
    return instances


def _read_specs(config: Config, kind: str) -> list[Spec]:
    if not 1 <= len(config[kind]) <= MAX_TENSORS:
        raise ModelError(
            f"config.pbtxt or auto_complete_config must give it 1 to {MAX_TENSORS} {kind}s"
        )
    specs = []
    for each in config[kind]:
        dims = each["reshape"]["shape"] if "reshape" in each else each["dims"]
        shape = (-1,) * (config["max_batch_size"] > 0) + tuple(int(size) for size in dims)
        if (
            each["data_type"] not in TYPE_NAMES
            or not each["dims"]
            or len(shape) > MAX_RANK
            or not all(0 < size < 2**63 or size == -1 for size in shape)
        ):
            raise ModelError(
                f"the {kind} {each['name']!r} needs a data_type, such as TYPE_FP32, and up to "
                f"{MAX_RANK} dims, each positive or -1"
            )
        optional = bool(each.get("optional"))
        specs.append(Spec(str(each["name"]), TYPE_NAMES[each["data_type"]], shape, optional))
    return specs


def is_batched(config: Config) -> bool:
    return "dynamic_batching" in config and config["max_batch_size"] > 1


def declare(config: Config, notes: list[str]) -> Declaration:
    return Declaration(
        inputs=_read_specs(config, "input"),
        outputs=_read_specs(config, "output"),
        rows_independent=is_batched(config) and not is_decoupled(config),
        streams=is_decoupled(config),
        takes_parameters=True,
        notes=notes,
        any_output_shapes=True,
        max_batch_size=config["max_batch_size"],
    )
