"""Runs clang-tidy on each part of the project (core, server, tests/gpu, ...) as one unit.

Most of clang-tidy's time goes on the headers of gRPC, GoogleTest and the standard library,
so a part's sources are joined and pay for them once. They are pasted rather than included,
because some checks look only at the main file; findings are then given their real file and line.
"""

import bisect
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LLVM = os.environ.get("LLVM", "22")  # From 22 on, the checks skip system headers.
CUDA_SHIM = ROOT / "scripts" / "cuda_shim"
TORCH_HANDLER = ROOT / "gpu" / "handlers" / "torch"  # A project apart, built in BUILD/torch.
ONNX_HANDLER = ROOT / "gpu" / "handlers" / "onnx"
LANGUAGE_FLAGS = {
    ".c": ["-xc"],
    ".cc": ["-xc++", "-std=c++20"],
    ".cu": [
        *["-xcuda", "-std=c++20", "--cuda-host-only", "--cuda-gpu-arch=sm_90", "-nocudalib"],
        *["-Wno-unknown-cuda-version", f"-idirafter{CUDA_SHIM}"],
        f"-include{CUDA_SHIM / 'intrinsics.h'}",
    ],
}


@dataclass(frozen=True)
class Source:
    path: Path
    target: str  # Empty for a file that this build does not compile.
    flags: tuple[str, ...]  # Definitions and include folders.


def preprocessor_flags(command: str) -> tuple[str, ...]:
    """What clang needs of a gcc or nvcc command. Assertions stay in, so that they are checked."""
    words = [re.sub("^-isystem=", "-isystem", word) for word in shlex.split(command)]
    flags = []
    for before, word in zip(["", *words], words, strict=False):
        if before == "-isystem":
            flags.append(before + word)
        elif re.match("(-D|-I|-isystem).", word) and word != "-DNDEBUG":
            flags.append(word)
    return tuple(flags)


def cuda_flags(build: Path) -> list[str]:
    """Points clang at the toolkit that the build uses."""
    facts = max(build.glob("CMakeFiles/*/CMakeCUDACompiler.cmake")).read_text()
    toolkit = re.findall('CMAKE_CUDA_COMPILER_TOOLKIT_ROOT "(.+)"', facts)[0]
    return [f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]


def part_of(path: Path) -> str:
    if path.is_relative_to(TORCH_HANDLER):
        return str(TORCH_HANDLER.relative_to(ROOT))
    folders = path.relative_to(ROOT).parts
    return "/".join(folders[: 2 if folders[0] == "tests" else 1])


def compiled_in(build: Path) -> dict[Path, Source]:
    built: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", entry["command"])[-1]
        built.setdefault(path, Source(path, target, preprocessor_flags(entry["command"])))
    return built


def find_sources(build: Path, files: list[Path]) -> list[Source]:
    """The target and flags of each source among `files`."""
    built = compiled_in(build)
    # Examples and joined sources have no command of their own, and may include any of the headers.
    every_flag = {flag for each in built.values() for flag in each.flags}
    shared = r"(?!-D)|-DLANEWAY_(\w*VERSION|CUPTI|TRACES)="
    common = {flag for flag in every_flag if re.match(shared, flag)}
    has_cuda = any(path.suffix == ".cu" for path in built)
    has_onnx = any(each.target == "laneway_onnx" for each in built.values())
    if (build / "torch" / "compile_commands.json").exists():
        built |= compiled_in(build / "torch")
    cuts = next((each for each in built.values() if each.target == "laneway_torch_cuts"), None)
    sources = []
    for path in files:
        if path in built:
            sources.append(built[path])
        elif cuts and path.parent == TORCH_HANDLER / "cuts" and path.suffix in LANGUAGE_FLAGS:
            sources.append(Source(path, cuts.target, cuts.flags))
        elif path.is_relative_to(TORCH_HANDLER) and path.suffix in LANGUAGE_FLAGS:
            print(f"clang-tidy skips {path.relative_to(ROOT)}: `make torch` has not compiled it")
        elif path.is_relative_to(ONNX_HANDLER) and not has_onnx and path.suffix in LANGUAGE_FLAGS:
            print(f"clang-tidy skips {path.relative_to(ROOT)}: this build has no onnx handler")
        elif path.suffix in LANGUAGE_FLAGS:
            name = str(path.relative_to(ROOT))
            if has_cuda:
                sources.append(Source(path, "", tuple(sorted(common))))
            else:
                print(f"clang-tidy skips {name}: this build has no CUDA, and does not compile it")
    return sources


class Unit:
    """Sources of one part and language, joined in a file under the build folder."""

    def __init__(self, build: Path, sources: list[Source]) -> None:
        first = sources[0]
        self.sources = sources
        self.name = f"{part_of(first.path)} ({len(sources)} {first.path.suffix})"
        self._build = build
        self._file = build / "lint" / first.path.relative_to(ROOT)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._lines_before = [0]
        with self._file.open("w") as joined:
            for source in sources:
                text = source.path.read_text() + "\n"
                joined.write(text)
                self._lines_before.append(self._lines_before[-1] + text.count("\n"))
        self._flags = [
            *LANGUAGE_FLAGS[first.path.suffix],
            *(cuda_flags(build) if first.path.suffix == ".cu" else []),
            *dict.fromkeys(flag for source in sources for flag in source.flags),
            *sorted({f"-iquote{source.path.parent}" for source in sources}),
        ]

    def _locate(self, line: int) -> tuple[Source, int]:
        index = bisect.bisect_left(self._lines_before, line) - 1
        return self.sources[index], line - self._lines_before[index]

    def _run(self, command: list[str]) -> tuple[bool, str]:
        def relocate(match: re.Match[str]) -> str:
            source, line = self._locate(int(match[1]))
            return f"{source.path}:{line}"

        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        output = re.sub(re.escape(str(self._file)) + r":(\d+)", relocate, result.stdout)
        output = re.sub(r"(?m)^\d+ warnings? generated.*\n", "", output)
        # Quoted code would otherwise show the joined file's line numbers.
        output = re.sub(r"(?m)^ *\d* \| ", "    ", output)
        return result.returncode == 0, output.replace(f"{ROOT}{os.sep}", "")

    def split_clashes(self) -> Iterator["Unit"]:
        """Units that compile: two files may well give a private name to different things."""
        if len(self.sources) > 1:
            command = [f"clang++-{LLVM}", "-fsyntax-only", "-w", "-ferror-limit=0", *self._flags]
            compiles, output = self._run([*command, str(self._file)])
            if not compiles:
                blamed = {ROOT / name for name in re.findall(r"(?m)^(.+?):\d+:\d+: error", output)}
                apart = [source for source in self.sources if source.path in blamed]
                if len(apart) in (0, len(self.sources)):
                    apart = self.sources[len(self.sources) // 2 :]
                rest = [source for source in self.sources if source not in apart]
                yield from Unit(self._build, rest).split_clashes()
                yield from Unit(self._build, apart).split_clashes()
                return
        yield self

    def tidy(self) -> tuple[bool, str]:
        """Whether the unit is clean, and the findings."""
        return self._run(
            [
                *[f"clang-tidy-{LLVM}", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"],
                f"--exclude-header-filter=^{re.escape(str(self._build))}/",
                *[str(self._file), "--", *self._flags],
            ]
        )


def join_parts(build: Path, sources: list[Source]) -> list[Unit]:
    """One unit for each part and language, the largest first."""
    groups: dict[tuple[str, str], list[Source]] = {}
    for source in sources:
        groups.setdefault((part_of(source.path), source.path.suffix), []).append(source)
    return [Unit(build, group) for group in sorted(groups.values(), key=len, reverse=True)]
