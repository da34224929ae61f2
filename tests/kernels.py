"""Finding the kernels of the modules that this process has imported."""

import sys

from numba.core.dispatcher import Dispatcher


def kernels():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("dermpi.")]
    found = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {f"{each.py_func.__module__}:{each.__name__}": each for each in found}


def forms_in_use():
    """Each kernel with each set of argument types that has been compiled, or loaded from the cache."""
    return {f"{name}{types}" for name, kernel in kernels().items() for types in kernel.signatures}
