"""Read jobs and their chunks from the text of padata's trace events."""

import re
from dataclasses import dataclass, field


@dataclass
class Job:
    kind: str
    threads: int = 0
    result: str = ""
    # The nodes that its chunks were meant for.
    homes: set[int] = field(default_factory=set)
    # For each chunk of a helper, the node of the work and that of the CPU.
    places: list[tuple[int, int]] = field(default_factory=list)


def jobs_in(trace: str) -> list[Job]:
    running: dict[str, Job] = {}
    done = []
    for task, event, rest in re.findall(r"^ *(\S+) .* padata_(\w+): (.*)", trace, re.M):
        fields = dict(re.findall(r"(\w+)=(\S+)", rest))
        if event == "job_start":
            running[task] = running[fields["job"]] = Job(fields["kind"])
        elif event == "job_end":
            running[task].threads, running[task].result = int(fields["threads"]), fields["result"]
            done.append(running[task])
        # Early in the boot, the trace cannot hash a job's address.
        elif "ptrval" not in rest:
            job, home = running[fields["job"]], int(fields["node"])
            job.homes.add(home)
            if task.startswith("kworker"):
                job.places.append((home, int(fields["cpu_node"])))
    return done
