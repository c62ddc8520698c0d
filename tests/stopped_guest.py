"""Read a guest's memory from outside, through QEMU, once its job is done."""

import contextlib
import dataclasses
import functools
import json
import socket
import struct
import time

import pytest

from harness import arch, guest
from harness.bench.profile import Symbols
from harness.common import output

STRUCT_PAGE = 64


@functools.cache
def symbols(kernel):
    return Symbols(output([f"{arch.current().cross}nm", "--defined-only", kernel / "vmlinux"]))


class Memory:
    def __init__(self, qemu, kernel, scratch):
        self.qemu, self.kernel, self.file = qemu, kernel, scratch / "memory"

    def qmp(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.qemu.stdin,
              flush=True)
        for line in self.qemu.stdout:
            assert '"error"' not in line, line
            if '"return"' in line:
                return
        pytest.fail(f"QEMU exited: {self.qemu.stderr.read()}")

    def read(self, command, address, size):
        self.qmp(command, val=address - (address >> 63 << 64), size=size, filename=str(self.file))
        return self.file.read_bytes()

    def words(self, address, count=1):
        return struct.unpack(f"<{count}Q", self.read("memsave", address, 8 * count))

    @functools.cached_property
    def vmemmap(self):
        """Every section has the address of page 0's struct page, with flags in the low bits."""
        roots, = self.words(symbols(self.kernel).address("mem_section"))
        sections, = self.words(roots)
        return next(filter(None, self.words(sections, 512))) & ~0xfff

    def struct_pages(self, first_pfn, end_pfn):
        return self.read("memsave", self.vmemmap + first_pfn * STRUCT_PAGE,
                         (end_pfn - first_pfn) * STRUCT_PAGE)


class Debugger:
    """The little of GDB's remote protocol that it takes to change a booting kernel's data."""

    def __init__(self, path, kernel):
        self.address = symbols(kernel).address
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(300)
        self.socket.connect(str(path))

    def ask(self, text):
        self.socket.sendall(f"+${text}#{sum(text.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            reply += self.socket.recv(1) or pytest.fail("QEMU has closed its debugger port")
        return reply[reply.index(b"$") + 1:-3].decode()

    def run_to(self, function):
        assert self.ask(f"Z1,{self.address(function):x},1") == "OK"
        assert self.ask("c").startswith("T05")

    def read(self, address, size):
        return bytes.fromhex(self.ask(f"m{address:x},{size:x}"))

    def write(self, address, data):
        assert self.ask(f"M{address:x},{len(data):x}:{data.hex()}") == "OK"


@contextlib.contextmanager
def stopped(boot, scratch, early=None):
    """If given, early() gets a Debugger before the kernel starts."""
    debug = ["-S", "-gdb", f"unix:{scratch}/gdb,server=on,wait=off"] if early else []
    boot = dataclasses.replace(boot, job=boot.job + "\necho ready; sleep 300",
                               qemu_args=["-qmp", "stdio", *debug, *boot.qemu_args])
    with guest.started(boot) as qemu:
        memory = Memory(qemu, boot.kernel, scratch)
        memory.qmp("qmp_capabilities")
        if early:
            debugger = Debugger(scratch / "gdb", boot.kernel)
            with debugger.socket:
                early(debugger)
                assert debugger.ask("D") == "OK"

        deadline = time.monotonic() + boot.timeout
        while qemu.poll() is None and time.monotonic() < deadline:
            if "ready\n" in boot.output_log.read_text(errors="replace"):
                break
            time.sleep(0.2)

        assert "ready\n" in guest.result(boot).output, boot.failure("hung")
        memory.qmp("stop")
        yield memory
