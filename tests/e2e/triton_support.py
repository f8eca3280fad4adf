"""What the tests with other projects' clients share."""

import shutil
from pathlib import Path

import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def client_program(name):
    """Skips the test if scripts/clients.sh has not installed it, and it is not on the PATH."""
    installed = Path(__file__).parents[2] / ".venv/clients/bin"
    found = shutil.which(name, path=installed) or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def tensor(name, array, datatype=None):
    made = triton.InferInput(name, array.shape, datatype or np_to_triton_dtype(array.dtype))
    made.set_data_from_numpy(array)
    return made


def refusal(call, *arguments, **options):
    """The name of the status that a call fails with, and its text."""
    with pytest.raises(InferenceServerException) as caught:
        call(*arguments, **options)
    return caught.value.status().removeprefix("StatusCode."), caught.value.message()
