"""Checks Laneway's code with clang-format, clang-tidy, ruff and mypy, or formats it."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tidy
from tidy import ROOT

C_FAMILY = {".c", ".cc", ".cu", ".cuh", ".h", ".hpp"}


def project_files() -> list[Path]:
    """Every file that git tracks or would offer to."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


def select(files: list[Path], sources: list[tidy.Source], names: list[str]) -> list[Path]:
    """The files under the named paths or in the named targets; all of them for no names."""
    chosen = set() if names else set(files)
    for name in names:
        folder = Path(name).resolve()
        found = {path for path in files if path.is_relative_to(folder)}
        found |= {source.path for source in sources if source.target == name}
        if not found:
            sys.exit(f"{name!r} is neither a path in the project nor a target with sources")
        chosen |= found
    return sorted(chosen)


def run_tool(command: list[str], files: list[Path]) -> bool:
    if not files:
        return True
    print(f"{' '.join(command).removeprefix(f'{sys.executable} -m ')}: {len(files)} files")
    names = [str(path.relative_to(ROOT)) for path in files]
    return subprocess.run([*command, *names], cwd=ROOT, check=False).returncode == 0


def run_tidy(build: Path, sources: list[tidy.Source], jobs: int) -> bool:
    def check(unit: tidy.Unit) -> bool:
        results = []
        for piece in unit.split_clashes():
            clean, findings = piece.tidy()
            print(f"clang-tidy: {piece.name}\n{findings}", end="")
            results.append(clean)
        return all(results)

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, tidy.join_parts(build, sources)))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET_OR_PATH", help="default: everything")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured folder")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--format", action="store_true", help="rewrite the files instead")
    args = parser.parse_args()

    build = args.build.resolve()
    files = project_files()
    if not args.format and not (build / "compile_commands.json").exists():
        parser.error(f"{build} is not configured; `make lint` does that")
    sources = [] if args.format else tidy.find_sources(build, files)
    files = select(files, sources, args.names)
    c_family = [path for path in files if path.suffix in C_FAMILY]
    python = [path for path in files if path.suffix == ".py"]
    ruff = [sys.executable, "-m", "ruff", "--quiet"]

    if args.format:
        results = [
            run_tool(["clang-format-19", "-i"], c_family),
            run_tool([*ruff, "check", "--select=I", "--fix"], python),
            run_tool([*ruff, "format"], python),
        ]
        return 0 if all(results) else 1

    typed = [path for path in python if not path.is_relative_to(ROOT / "tests")]
    outcomes = {
        "clang-format": run_tool(["clang-format-19", "--dry-run", "--Werror"], c_family),
        "ruff check": run_tool([*ruff, "check"], python),
        "ruff format": run_tool([*ruff, "format", "--check"], python),
        "mypy": run_tool([sys.executable, "-m", "mypy", "--strict"], typed),
        "clang-tidy": run_tidy(build, [each for each in sources if each.path in files], args.jobs),
    }
    failed = [tool for tool, passed in outcomes.items() if not passed]
    print(f"Lint failed: {', '.join(failed)}." if failed else "Lint is clean.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
