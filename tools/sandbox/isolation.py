"""Confines the calling process for good: Landlock and seccomp on Linux, Seatbelt on macOS."""

import ctypes
import errno
import json
import os
import platform
import resource
import struct
import sys
from pathlib import Path

SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/System/Library")
# All that computing and using files takes, as (x86-64, AArch64) numbers. Everything else fails:
# sockets, new processes, signals, ioctl, and changes to limits, owners or modes.
ALLOWED = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "stat": (4, None), "fstat": (5, 80),
    "lstat": (6, None), "lseek": (8, 62), "mmap": (9, 222), "mprotect": (10, 226),
    "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "pread64": (17, 67), "pwrite64": (18, 68), "readv": (19, 65),
    "writev": (20, 66), "sched_yield": (24, 124), "mremap": (25, 216), "madvise": (28, 233),
    "dup": (32, 23), "nanosleep": (35, 101), "getpid": (39, 172), "exit": (60, 93),
    "uname": (63, 160), "ftruncate": (77, 46), "getcwd": (79, 17), "mkdir": (83, None),
    "rmdir": (84, None), "unlink": (87, None), "gettimeofday": (96, 169), "getuid": (102, 174),
    "getppid": (110, 173), "gettid": (186, 178), "futex": (202, 98), "getdents64": (217, 61),
    "sched_getaffinity": (204, 123), "clock_gettime": (228, 113), "clock_nanosleep": (230, 115),
    "exit_group": (231, 94), "mkdirat": (258, 34), "newfstatat": (262, 79), "unlinkat": (263, 35),
    "getrandom": (318, 278), "statx": (332, 291),
}  # fmt: skip
OPENAT, FCNTL, AUDIT_ARCH = (257, 56), (72, 25), (0xC000003E, 0xC00000B7)
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _landlock(readable: list[str], scratch: str) -> None:
    create, add_rule, restrict = 444, 445, 446
    version = _checked(_libc.syscall(create, None, ctypes.c_size_t(0), 1), "Landlock")
    every_right = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    write_file, read_file, read_folder, remove, make_folder, make_file, truncate = (
        2,
        4,
        8,
        48,
        128,
        256,
        1 << 14,
    )
    reading = read_file | read_folder
    writing = (reading | write_file | remove | make_folder | make_file | truncate) & every_right
    ruleset = _checked(
        _libc.syscall(create, struct.pack("Q", every_right), ctypes.c_size_t(8), 0), "Landlock"
    )
    for path, rights in [*((path, reading) for path in readable), (scratch, writing)]:
        folder = os.open(path, os.O_PATH)
        _checked(
            _libc.syscall(add_rule, ruleset, 1, struct.pack("=Qi", rights, folder), 0), "Landlock"
        )
        os.close(folder)
    _checked(_libc.syscall(restrict, ruleset, 0), "Landlock")
    os.close(ruleset)


def _seccomp() -> None:
    machines = ["x86_64", "aarch64"]
    if platform.machine() not in machines:
        raise OSError(f"no system call table for {platform.machine()}")
    arch = machines.index(platform.machine())
    load, equal, above, any_bit, answer = 0x20, 0x15, 0x25, 0x45, 0x06
    allow, deny = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x50000 | errno.EACCES)
    steps = [(load, 0, 0, 4), (equal, 1, 0, AUDIT_ARCH[arch]), deny, (load, 0, 0, 0)]
    for numbers in ALLOWED.values():
        if (call := numbers[arch]) is not None:
            steps += [(equal, 0, 1, call), allow]
    # fcntl only for descriptor flags: its other commands can signal a process.
    steps += [(equal, 0, 4, FCNTL[arch]), (load, 0, 0, 24), (above, 1, 0, 4), allow, deny]
    # Early Landlock lets an open that is not for writing truncate a file.
    steps += [
        (equal, 0, 7, OPENAT[arch]),
        (load, 0, 0, 32),
        (any_bit, 0, 4, os.O_TRUNC),
        (0x54, 0, 0, 3),
    ]
    steps += [(equal, 2, 0, os.O_WRONLY), (equal, 1, 0, os.O_RDWR), deny, allow, deny]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    _checked(_libc.prctl(22, ctypes.c_ulong(2), header, None, None), "seccomp")


def _seatbelt(readable: list[str], scratch: str) -> None:
    def beneath(*paths: str) -> str:
        return " ".join(f"(subpath {json.dumps(os.path.realpath(path))})" for path in paths)

    profile = (
        "(version 1) (deny default) (allow sysctl-read) (allow file-read-metadata)"
        f"(allow file-read* file-map-executable {beneath(*readable)})"
        f"(allow file-read* file-write* {beneath(scratch)})"
    )
    error = ctypes.c_char_p()
    _checked(
        _libc.sandbox_init(profile.encode(), ctypes.c_uint64(0), ctypes.byref(error)), "Seatbelt"
    )


def isolate(readable: list[str], scratch: str, memory: int) -> None:
    """Raises OSError if any part of the confinement is unavailable."""
    readable = [path for path in (*readable, *SYSTEM_LIBRARIES) if Path(path).is_dir()]
    if sys.platform == "darwin":
        size = int(os.popen(f"/bin/ps -o vsz= -p {os.getpid()}").read()) * 1024
    else:
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    try:
        resource.setrlimit(resource.RLIMIT_AS, (size + memory, size + memory))
    except ValueError as error:
        raise OSError(f"memory cap: {error}") from None
    if sys.platform == "darwin":
        _seatbelt(readable, scratch)
        return
    _checked(_libc.prctl(1, ctypes.c_ulong(9), None, None, None), "death with the server")
    _checked(_libc.prctl(38, ctypes.c_ulong(1), None, None, None), "no new privileges")
    _landlock(readable, scratch)
    _seccomp()
