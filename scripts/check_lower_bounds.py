"""Install the oldest dependencies that pyproject.toml allows, and run the tests with them.

python scripts/check_lower_bounds.py VENV [--without train] [-- PYTEST_ARGUMENTS]

Each requirement ``name>=version`` is installed as ``name==version``, so a lower bound must name a
real release. The test tools, and whatever those releases need in turn, are the newest that fit.
"""

import re
import subprocess
import sys
import tomllib
import venv
from collections.abc import Collection
from pathlib import Path

import click

ROOT = Path(__file__).parent.parent
TEST_TOOLS = [
    *("httpx", "hypothesis", "playwright", "psutil"),
    *("pytest", "pytest-xdist", "pyvo", "schemathesis>=4"),
]
TOOL_EXTRAS = {"all", "dev", "bench", "docs"}


def oldest_requirements(without: Collection[str] = ()) -> list[str]:
    """Pin each requirement of the package, and of its users' extras, to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for extra, needed in project["optional-dependencies"].items():
        if extra not in {*TOOL_EXTRAS, *without}:
            requirements += [text for text in needed if not text.startswith("cosfiredb[")]
    pins = []
    for text in requirements:
        if not (bound := re.fullmatch(r"([^<>=;]+)>=([^,;]+)[^;]*(;.*)?", text)):
            raise click.ClickException(f"{text!r} has no lower bound. Write it name>=version.")
        pins.append(f"{bound[1]}=={bound[2]}{bound[3] or ''}")
    return pins


@click.command(help=__doc__)
@click.argument("folder", metavar="VENV", type=click.Path(path_type=Path, resolve_path=True))
@click.option("--without", metavar="EXTRA", multiple=True, help="Leave out this extra.")
@click.argument("pytest_arguments", nargs=-1)
def main(folder: Path, without: tuple[str, ...], pytest_arguments: tuple[str, ...]) -> None:
    python = str(folder / "bin" / "python")
    if not Path(python).exists():
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--prefer-binary"]
    pins = oldest_requirements(without)
    # PyTorch goes in first and alone, so that pip never weighs other builds of several gigabytes.
    if torch := [pin for pin in pins if pin.startswith("torch==")]:
        subprocess.run([*install, *torch], check=True)
    subprocess.run([*install, *pins, *TEST_TOOLS], check=True)
    subprocess.run([*install, "--no-deps", "--editable", str(ROOT)], check=True)
    sys.exit(subprocess.run([python, "-m", "pytest", *pytest_arguments], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
