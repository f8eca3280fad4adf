"""Prints, as CMake code, what it takes to build against this Python's PyTorch."""

import sys
from pathlib import Path

import torch

OLDEST = "2.11"


def main() -> None:
    if tuple(map(int, torch.__version__.split(".")[:2])) < tuple(map(int, OLDEST.split("."))):
        sys.exit(f"The torch handler needs PyTorch {OLDEST} or later, not {torch.__version__}.")
    root = Path(torch.__file__).resolve().parent
    folders = [root, *sorted(root.parent.glob("nvidia/*"))]
    values = {
        "TORCH_VERSION": torch.__version__,
        "TORCH_CUDA_MAJOR": (torch.version.cuda or "").partition(".")[0],
        "TORCH_CXX11_ABI": int(torch.compiled_with_cxx11_abi()),
        "TORCH_INCLUDE_DIRS": ";".join(str(p) for f in folders if (p := f / "include").is_dir()),
        "TORCH_LIBRARY_DIRS": ";".join(str(p) for f in folders if (p := f / "lib").is_dir()),
    }
    for name, value in values.items():
        print(f"set({name} [==[{value}]==])")


if __name__ == "__main__":
    main()
