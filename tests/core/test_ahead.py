import os
import subprocess
import sys

import likeminded as lm
from likeminded.cli.tour import KERNELS_AHEAD
from likeminded.core.kernels import ahead


def test_the_demos_kernels_are_compiled_ahead_for_the_types_that_they_are_called_with():
    model = lm.LikeMinded().fit(lm.synthesize(100))
    model.similar(lm.Person(friends=["u2"]))
    for kernel in map(ahead.kernel_named, KERNELS_AHEAD):
        assert ahead.signature_of(kernel) in kernel.signatures, kernel.__name__


def test_another_process_finds_a_kernel_that_was_compiled_ahead(tmp_path):
    module, variables = "likeminded.core.kernels.features", os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    use = f"""
import numpy as np
from {module} import looked_up
looked_up(np.zeros((1, 1), "f4"), np.zeros((1, 1), "f4"), np.zeros(1, "i4"))
assert looked_up.stats.cache_hits
"""
    for words in ["-m", ahead.__name__, "features:looked_up"], ["-c", use]:
        assert subprocess.run([sys.executable, *words], env=variables).returncode == 0
