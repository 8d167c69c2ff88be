"""Adds idiomorph to the wheel. The pages update themselves with it, and it is published only on npm."""

import base64
import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION = "0.8.0"
SHA512 = "R47JBL+6jHDQvcnbppIUtXXcxi5h6+wuCEEZXnRhUltsgzPFKzThL5PuHppP9ypJuy+7WawcY1TsSBD/iQbMhw=="
FILES = {"package/dist/idiomorph.min.js": "idiomorph.min.js", "package/LICENSE": "idiomorph.LICENSE"}


class Idiomorph(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = Path(tempfile.mkdtemp())
        registry = os.environ.get("NPM_CONFIG_REGISTRY", "https://registry.npmjs.org").rstrip("/")
        try:
            with urllib.request.urlopen(f"{registry}/idiomorph/-/idiomorph-{VERSION}.tgz", timeout=30) as reply:
                archive = reply.read()
        except OSError as error:
            # All else works without it, and each page says that it is not live.
            self.app.display_warning(f"idiomorph cannot be fetched from {registry}: {error}")
            return
        if base64.b64encode(hashlib.sha512(archive).digest()).decode() != SHA512:
            raise ValueError(f"What {registry} gave for idiomorph {VERSION} has the wrong checksum.")
        with tarfile.open(fileobj=io.BytesIO(archive)) as package:
            for member, name in FILES.items():
                (self._folder / name).write_bytes(package.extractfile(member).read())
        # It has a folder of its own, since an editable install has no other in the environment.
        included = "force_include_editable" if version == "editable" else "force_include"
        build_data[included][str(self._folder)] = "turnout_scripts"

    def finalize(self, version, build_data, artifact_path):
        shutil.rmtree(self._folder)
