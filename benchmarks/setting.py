"""What a trial's processes are told, through the environment."""

import os

FOLDER = os.environ["BENCH_FOLDER"]
URL = os.environ["BENCH_URL"]
VARIANT = os.environ["BENCH_VARIANT"]

DATABASE = os.path.join(FOLDER, "jobs.db")
CPUS = os.cpu_count() or 1
