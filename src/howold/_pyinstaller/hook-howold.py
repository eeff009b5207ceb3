"""Tells PyInstaller what it cannot see: the modules that howold imports lazily, and its weights and other files."""

import re
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

_package = Path(__file__).parent.parent
_modules = (path.relative_to(_package.parent).with_suffix("").parts for path in _package.rglob("*.py"))
_base = {re.split(r"[^\w-]", line)[0].replace("-", "_") for line in requires("howold") or () if "extra ==" not in line}

hiddenimports = [".".join(parts).removesuffix(".__init__") for parts in _modules if "_pyinstaller" not in parts]
datas = collect_data_files("howold") + copy_metadata("howold")

# This applies only to howold's own imports, so an extra's library is bundled if the program imports it too.
excludedimports = sorted(packages_distributions().keys() - _base - {"howold", "PIL"} - sys.stdlib_module_names)
