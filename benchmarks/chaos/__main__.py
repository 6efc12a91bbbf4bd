import argparse
import tempfile
from pathlib import Path

from benchmarks.chaos.run import chaos
from tests.support.servers import PostgresServer

parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
parser.add_argument("database", choices=["sqlite", "postgres"])
parser.add_argument("--jobs", type=int, default=100_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
size = options.jobs, options.faults, options.seed

folder = Path(tempfile.mkdtemp(prefix="taskferry-chaos-"))
print(f"Logs are in {folder}")
if options.database == "sqlite":
    print(chaos(folder, None, *size))
else:
    with PostgresServer(durable=True) as server:
        print(chaos(folder, server, *size))
