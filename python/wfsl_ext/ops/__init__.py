"""One file for each op. Importing this package registers them all under `torch.ops.wfsl_ext`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{_module.name}", __name__)
