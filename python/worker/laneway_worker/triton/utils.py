"""The module that a model imports as triton_python_backend_utils. Triton has chosen its names."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..errors import log
from ..tensors import TYPES, Spec, pack, unpack
from .calls import server
from .config import TYPE_NAMES, Config, ModelConfig, is_decoupled
from .metrics import Metric, MetricFamily
from .outbox import TRITONSERVER_RESPONSE_COMPLETE_FINAL, InferenceResponseSender
from .requests import (
    TRITONSERVER_REQUEST_RELEASE_ALL,
    InferenceRequest,
    InferenceTrace,
    PreferredMemory,
    ResponseIterator,
)
from .values import (
    DATATYPES,
    InferenceResponse,
    Tensor,
    TritonError,
    TritonModelException,
    as_text,
    datatype_of,
)

TRITONSERVER_REQUEST_FLAG_SEQUENCE_START, TRITONSERVER_REQUEST_FLAG_SEQUENCE_END = 1, 2
TRITONSERVER_REQUEST_RELEASE_RESCHEDULE = 2
TRITONSERVER_MEMORY_GPU, TRITONSERVER_MEMORY_CPU = 0, 1
TRITON_STRING_TO_NUMPY = {name: TYPES[datatype].type for name, datatype in TYPE_NAMES.items()}


class Logger:
    """Verbose lines are dropped, as they are in Triton by default."""

    INFO, WARNING, ERROR, VERBOSE = "info", "warning", "error", "verbose"

    @staticmethod
    def log(message: str, level: str = INFO) -> None:
        if level != Logger.VERBOSE:
            log(f"{level}: {as_text(message)}", server().setup["name"], level)

    @staticmethod
    def log_info(message: str) -> None:
        Logger.log(message, Logger.INFO)

    @staticmethod
    def log_warn(message: str) -> None:
        Logger.log(message, Logger.WARNING)

    @staticmethod
    def log_error(message: str) -> None:
        Logger.log(message, Logger.ERROR)

    @staticmethod
    def log_verbose(message: str) -> None:
        Logger.log(message, Logger.VERBOSE)


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    return next((each for each in inference_request.inputs() if each.name() == name), None)


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return next((each for each in inference_response.output_tensors() if each.name() == name), None)


def get_input_config_by_name(model_config: Config, name: str) -> Config | None:
    return next((each for each in model_config.get("input", ()) if each["name"] == name), None)


def get_output_config_by_name(model_config: Config, name: str) -> Config | None:
    return next((each for each in model_config.get("output", ()) if each["name"] == name), None)


def using_decoupled_model_transaction_policy(model_config: Config) -> bool:
    return is_decoupled(model_config)


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> Any:
    return TYPES[DATATYPES[data_type - 1]].type


def numpy_to_triton_type(data_type: Any) -> int:
    return DATATYPES.index(datatype_of(np.dtype(data_type))) + 1


def serialize_byte_tensor(input_tensor: NDArray[Any]) -> bytes:
    elements = Tensor("", input_tensor).copy_to_send()
    return bytes(pack(elements, Spec("", "BYTES", elements.shape))[1])


def deserialize_bytes_tensor(encoded_tensor: Any) -> NDArray[Any]:
    return unpack(memoryview(encoded_tensor).cast("B"), "BYTES")


def get_model_dir() -> str:
    triton = server().setup["triton"]
    return f"{triton['folder']}/{triton['version']}"


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    return bool(server().ask("ready", model=as_text(model_name), version=as_text(model_version)))


def load_model(model_name: str, config: str = "", files: object = None) -> NoReturn:
    raise TritonModelException("load_model is not supported: every model loads at the start")


def unload_model(model_name: str, unload_dependents: bool = False) -> NoReturn:
    raise TritonModelException("unload_model is not supported: every model loads at the start")
