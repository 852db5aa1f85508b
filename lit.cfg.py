"""lit's configuration. Run `lit tests`, or `lit` on any folder or file below it."""

import os
import sysconfig

import lit.formats

root = os.path.dirname(os.path.abspath(__file__))

config.name = "stepwell"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = root
config.test_exec_root = os.path.join(root, "build", "lit")
config.excludes = [".git", ".venv", "build", "docs", "examples", "node_modules", "out", "stepwell"]

# The tools are those of the environment that lit runs in, whether or not it is activated.
path = [sysconfig.get_path("scripts"), config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(path)
config.environment["PYTHONPATH"] = root  # Whichever checkout is installed, this one is tested.
