"""A real S3 server on loopback: Ceph's gateway, one monitor, and one storage daemon that keeps its data in memory."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demo.cluster import free_port
from tests.s3_server import ACCESS_KEY, SECRET_KEY, S3Server, make_certificate

CONFIGURATION = """
[global]
fsid = {fsid}
mon host = v2:127.0.0.1:{monitor_port}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
auth cluster required = none
auth service required = none
auth client required = none
ms crc data = false
ms mon client mode = crc
ms async op threads = 1
debug ms = 0/0
debug osd = 0/0
debug rgw = 0/0
debug objclass = 0/0
debug memstore = 0/0
osd enable op tracker = false
thp = true
run dir = {folder}
admin socket =
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
crash dir = {folder}
mon data = {folder}/mon
mon data avail crit = 0
osd data = {folder}/osd
osd objectstore = memstore
memstore device bytes = {capacity}
osd op num shards = 1
osd pool default size = 1
osd pool default pg num = 8
osd crush chooseleaf type = 0
rgw data = {folder}
rgw frontends = beast endpoint=127.0.0.1:{port} ssl_endpoint=127.0.0.1:{tls_port} {keys} tcp_nodelay=1
rgw thread pool size = 8
rgw gc obj min wait = 0
rgw gc processor period = 1
rgw gc max objs = 1
rgw dynamic resharding = false
[mon]
public addr = v2:127.0.0.1:{monitor_port}
"""
# The daemons keep the memory that they free, so that they take less of the cores from their clients.
ALLOCATOR = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"}


@dataclass(frozen=True)
class Gateway(S3Server):
    tls_endpoint: str
    certificate: str


@contextmanager
def running_radosgw():
    if not all(map(shutil.which, ("radosgw", "ceph-mon", "ceph-osd"))):
        raise SystemExit("This benchmark needs Ceph: apt-get install --no-install-recommends radosgw ceph-mon ceph-osd")
    with tempfile.TemporaryDirectory(prefix="barca-ceph-") as folder, ExitStack() as daemons:
        fsid, osd_id, monitor_port, port, tls_port = uuid.uuid4(), uuid.uuid4(), free_port(), free_port(), free_port()
        certificate, key = make_certificate(folder)
        keys = f"ssl_certificate={certificate} ssl_private_key={key}"
        configuration = Path(folder, "ceph.conf")
        ports = {"monitor_port": monitor_port, "port": port, "tls_port": tls_port}
        configuration.write_text(CONFIGURATION.format(fsid=fsid, folder=folder, keys=keys, capacity=16 << 30, **ports))
        Path(folder, "osd").mkdir()

        def run(program, arguments):
            subprocess.run(
                [program, "-c", configuration, *arguments.split()], check=True, capture_output=True, timeout=90
            )

        def start(program, arguments):
            command = [program, "-c", configuration, "-f", *arguments.split()]
            process = daemons.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | ALLOCATOR)
            )
            daemons.callback(process.kill)

        run("monmaptool", f"--create --fsid {fsid} --addv a [v2:127.0.0.1:{monitor_port}] {folder}/monmap")
        run("ceph-mon", f"--mkfs -i a --monmap {folder}/monmap")
        start("ceph-mon", "-i a")
        run("ceph", f"osd new {osd_id}")
        run("ceph-osd", f"--mkfs -i 0 --osd-uuid {osd_id}")
        start("ceph-osd", "-i 0")
        run(
            "radosgw-admin",
            f"user create --uid barca --display-name barca --access-key {ACCESS_KEY} --secret {SECRET_KEY}",
        )
        start("radosgw", "")
        _wait_for(port)
        yield Gateway(f"http://127.0.0.1:{port}", f"https://127.0.0.1:{tls_port}", str(certificate))


def _wait_for(port):
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise SystemExit("radosgw did not start within a minute.")
