"""Test hosts in network namespaces of their own. No interface leads out of them, and they need root."""

import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class Host:
    """A network namespace with a thread inside it. The sockets and processes that the thread creates belong to it."""

    def __init__(self, address):
        self.address = address
        self.namespace = f"sectorcast-{uuid.uuid4().hex[:8]}"
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        self._executor = ThreadPoolExecutor(1, initializer=self._enter_namespace)
        self.run_ip("link set lo up")

    def call(self, function, *args, **kwargs):
        return self._executor.submit(function, *args, **kwargs).result()

    def run_ip(self, arguments):
        subprocess.run(["ip", "-netns", self.namespace, *arguments.split()], check=True)

    def close(self):
        self._executor.shutdown()
        subprocess.run(["ip", "netns", "delete", self.namespace], check=True)

    def _enter_namespace(self):
        with Path("/run/netns", self.namespace).open() as namespace_file:
            os.setns(namespace_file, os.CLONE_NEWNET)


class Bridge:
    """A bridge in `owner`, which has the owner's address."""

    def __init__(self, owner):
        self._owner = owner
        self._port_by_host = {}
        # A fixed MAC address: by default a bridge borrows that of a port, and changes it when the port leaves.
        owner.run_ip("link add bridge0 address 02:00:00:00:00:01 up type bridge")
        owner.run_ip(f"address add {owner.address}/24 dev bridge0")

    def connect(self, host):
        if host not in self._port_by_host:
            port = self._port_by_host[host] = f"port{len(self._port_by_host)}"
            self._owner.run_ip(f"link add {port} up type veth peer eth0 netns {host.namespace}")
            host.run_ip(f"address add {host.address}/24 dev eth0")
            host.run_ip("link set eth0 up")
        self._owner.run_ip(f"link set {self._port_by_host[host]} master bridge0")

    def disconnect(self, host):
        """The host's link stays up and its packets get no response, so no connection is closed."""
        self._owner.run_ip(f"link set {self._port_by_host[host]} nomaster")
