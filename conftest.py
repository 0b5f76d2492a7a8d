"""Settings for the test workers, which must be made before any library is imported."""

import os
from pathlib import Path

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # OpenMP's threads spin while they wait, which starves the other workers.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # LightGBM's scikit-learn classes ignore that, and ask joblib for the number of cores.
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
    # numba's cache is not safe for two writers.
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / ".numba_cache" / worker)
