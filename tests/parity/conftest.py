import subprocess

import pytest
from harness import BUILD, ROOT


@pytest.fixture(scope="session")
def built_against_install(tmp_path_factory):
    """Builds a program of tests/own_models with nothing of Ringlet's but what `cmake --install` gives."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)
    library = next(prefix.glob("lib*/**/libringlet.so")).parent

    def build(name):
        program = prefix / f"own_{name}"
        if not program.exists():
            source = ROOT / "tests" / "own_models" / f"{name}.cpp"
            flags = ["-std=c++20", "-Wall", "-Werror", f"-I{prefix}/include", f"-I{ROOT}"]
            libraries = [f"-L{library}", f"-Wl,-rpath,{library}", "-lringlet", "-lfmt"]
            subprocess.run(["c++", *flags, source, "-o", program, *libraries], check=True)
        return program

    return build
