"""A stand-in for Kubernetes, which runs the indexed Job of docs/guides/distributed.md.

As in Kubernetes, a pod's command is process 1 of its own namespaces, each new pod gets a new IP
address, and the Service's names lead to the pods that run. The pods use the private network of a
`Cluster`. A failed pod is replaced at once, without Kubernetes' growing delay.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from .processes import ROOT
from .slurm import PATIENCE


def _job_in_the_guide():
    guide = (ROOT / "docs/guides/distributed.md").read_text()
    manifest = guide.partition("## Kubernetes")[2].split("```yaml")[1].split("```")[0]
    _, job = yaml.safe_load_all(manifest)
    return job


def _expand(word, variables):
    """Kubernetes replaces `$(NAME)` in a command, and turns `$$` into `$`."""
    return re.sub(
        r"\$\$|\$\((\w+)\)",
        lambda found: variables.get(found[1], found[0]) if found[1] else "$",
        word,
    )


class Pod:
    def __init__(self, cluster, number, name, command, variables, folder):
        self._cluster = cluster
        self._link = f"pod{number}"
        self._log = folder / f"{self._link}.log"
        self.name = name
        self.address = f"10.213.0.{100 + number}"
        for line in (
            f"netns add {self._link}",
            f"link add {self._link} type veth peer name eth0 netns {self._link}",
            f"link set {self._link} master switch up",
            f"-netns {self._link} address add {self.address}/24 dev eth0",
            f"-netns {self._link} link set eth0 up",
            f"-netns {self._link} link set lo up",
        ):
            cluster.run("ip", *line.split())
        variables = variables | {"POD_IP": self.address}
        line = cluster.on_login_host(
            *("nsenter", f"--net=/run/netns/{self._link}"),
            *("unshare", "--pid", "--fork", "--mount-proc", "--uts", f"--wd={folder}"),
            *("sh", "-c", f'hostname {name} && exec "$@"', "pod"),
            *(_expand(str(word), variables) for word in command),
        )
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | variables | {"PATH": path}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(line, env=environment, stdout=log, stderr=log)

    @property
    def exit_code(self):
        return self._process.poll()

    def output(self):
        return self._log.read_text(errors="replace")

    def evict(self):
        self._first_process().terminate()

    def lose_node(self):
        """The pod vanishes without closing its connections."""
        self.disconnect()
        self._first_process().kill()

    def disconnect(self):
        self._cluster.run("ip", "link", "set", self._link, "down")

    def _first_process(self):
        (unshare,) = psutil.Process(self._process.pid).children()
        (first,) = unshare.children()
        return first


class Job:
    """The controller works while a test waits. It never finds a node for the `pending` indexes.

    Attributes:
        pods: The latest pod of each index.
        failed: The pods that have failed.
    """

    def __init__(self, cluster, folder, arguments, env=None, pending=(), **changes):
        self._cluster = cluster
        self._folder = folder
        job = _job_in_the_guide()
        self._name = job["metadata"]["name"]
        self._spec = job["spec"] | changes
        template = self._spec["template"]["spec"]
        assert (self._spec["completionMode"], template["restartPolicy"]) == ("Indexed", "Never")
        assert self._spec["parallelism"] == self._spec["completions"]
        self._subdomain = template["subdomain"]
        (container,) = template["containers"]
        self._command = [*container["command"], *arguments]
        self._variables = {row["name"]: row["value"] for row in container["env"] if "value" in row}
        self._variables |= env or {}
        self._started = []
        self.pods = {}
        self.failed = []
        for index in range(self._spec["completions"]):
            if index not in pending:
                self._start(index)

    @property
    def state(self):
        if len(self.failed) > self._spec["backoffLimit"]:
            return "Failed"
        succeeded = [pod for pod in self.pods.values() if pod.exit_code == 0]
        return "Complete" if len(succeeded) == self._spec["completions"] else "Running"

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            self._replace_failed_pods()
            has_ended = self.state != "Running"
            if condition():
                return
            assert not has_ended, f"the Job has ended\n{self._outputs()}"
            assert time.monotonic() < deadline, f"waited in vain\n{self._outputs()}"
            time.sleep(0.25)

    def expect(self, state):
        self.wait_until(lambda: self.state == state)

    def _replace_failed_pods(self):
        for index, pod in self.pods.items():
            if pod.exit_code and self.state == "Running":
                pod.disconnect()
                self.failed.append(pod)
                if self.state == "Running":
                    self._start(index)

    def _start(self, index):
        variables = self._variables | {"JOB_COMPLETION_INDEX": str(index)}
        number, name = len(self._started), f"{self._name}-{index}"
        self.pods[index] = Pod(self._cluster, number, name, self._command, variables, self._folder)
        self._started.append(self.pods[index])
        hosts = ["127.0.0.1 localhost"]
        hosts += [f"{p.address} {p.name}.{self._subdomain} {p.name}" for p in self.pods.values()]
        self._cluster.run("sh", "-c", 'echo "$0" >/run/cluster/hosts', "\n".join(hosts))

    def _outputs(self):
        return "\n".join(f"--- {pod.name}\n{pod.output()[-1500:]}" for pod in self._started)
