"""`make bench`: each benchmark in a process of its own. Name some to run only those."""

import subprocess
import sys

ALL = [
    "handoff",
    "lazy_memory",
    "overhead",
    "s3",
    "waiting",
    "drops",
    "delivered_csv",
    "partitions",
    "sinks",
    "cache",
    "large_store",
    "pipeline",
    "interfaces",
    "testing",
]

failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
