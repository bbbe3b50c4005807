"""The installed C++ package serves a project of its own, which is the one that the docs show."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
EXAMPLE = ROOT / "examples" / "cpp"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def documented(language):
    page = (ROOT / "docs" / "cpp.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)


@pytest.mark.skipif(not (BUILD / "cmake_install.cmake").exists(), reason="needs `make build`")
def test_the_example_builds_against_an_installed_copy_and_finds_its_parameters(tmp_path):
    run("cmake", "--install", BUILD, "--component", "cpp", "--prefix", tmp_path / "staged")
    # Moving it shows that the package holds no path to where it was installed.
    prefix = (tmp_path / "staged").rename(tmp_path / "prefix")
    run("cmake", "-S", EXAMPLE, "-B", tmp_path / "fit", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "fit")
    program = tmp_path / "fit" / "fit"

    output = run(program)

    fitted = {name: float(value) for name, value in map(str.split, output.splitlines())}
    assert fitted == pytest.approx({"amplitude": 3, "rate": 0.5})
    assert documented("text") == [output]
    libraries = re.findall(r"=> (\S*lib(?:gnomon|scipy_openblas)\S*)", run("ldd", program))
    assert {Path(library).parent for library in libraries} == {prefix / "lib"}


@pytest.mark.parametrize(("language", "name"), [("cpp", "fit.cpp"), ("cmake", "CMakeLists.txt")])
def test_the_documented_code_is_the_examples(language, name):
    (block,) = documented(language)
    assert block in (EXAMPLE / name).read_text()
