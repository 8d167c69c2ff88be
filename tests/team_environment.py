"""A team's own Python environment, which needs no network: a bare venv, and packages that are written by hand."""

import hashlib
import os
import shutil
import subprocess
import sys
import textwrap


class TeamEnvironment:
    def __init__(self, folder, python=None):
        python = python or os.environ.get("TEST_PYTHON", sys.executable)
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        self.folder, self.python = folder, folder / "bin/python"
        self.packages = next(folder.glob("lib/*/site-packages"))

    def install(self, name, version, files, entry_points=""):
        """As pip does, it removes the old release first."""
        for old in self.packages.glob(f"{name}-*.dist-info"):
            shutil.rmtree(old)
            shutil.rmtree(self.packages / name, ignore_errors=True)
        about = {"METADATA": f"Name: {name}\nVersion: {version}\n", "entry_points.txt": entry_points}
        for path, text in (files | {f"{name}-{version}.dist-info/{file}": about[file] for file in about}).items():
            (self.packages / path).parent.mkdir(parents=True, exist_ok=True)
            (self.packages / path).write_text(textwrap.dedent(text))

    def add_command(self, name, code):
        (self.folder / "bin" / name).write_text(f"#!{self.python}\n{code}\n")
        (self.folder / "bin" / name).chmod(0o755)


def contents(folder):
    """Every file and folder below it, with a hash of each file."""
    return {
        path: None if path.is_symlink() or path.is_dir() else hashlib.md5(path.read_bytes()).digest()
        for path in folder.rglob("*")
    }
