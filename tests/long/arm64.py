"""Cross-builds for arm64, against a root of Debian's libraries, and boots the result."""

import functools
import os
import re

from harness import BUILD, JEMALLOC, ROOT, run
from long.guest import boot
from long.roots import debian_root

FOLDER = BUILD / "arm64"
PACKAGES = """libc6-dev libglib2.0-dev libjansson-dev libsqlite3-dev libdw-dev libelf-dev libbpf-dev
    libncurses-dev libmicrohttpd-dev libiberty-dev zlib1g-dev libjemalloc2 libstdc++6
    libcmocka-dev""".split()
LIBRARIES = "usr/lib/aarch64-linux-gnu"
# As Debian 13, Ubuntu and Fedora build: return addresses are signed, and branch targets checked.
HARDENED = "-mbranch-protection=standard"


@functools.cache
def sysroot():
    return debian_root("bookworm", PACKAGES, "arm64")


def compiler(name="gcc"):
    return [f"aarch64-linux-gnu-{name}", f"--sysroot={sysroot()}", HARDENED]


def make(*argv):
    root = sysroot()
    env = {"PATH": os.environ["PATH"], "PKG_CONFIG_SYSROOT_DIR": str(root),
           "PKG_CONFIG_LIBDIR": f"{root}/{LIBRARIES}/pkgconfig:{root}/usr/share/pkgconfig"}
    run("make", "-C", ROOT, "-j2", f"BUILD={FOLDER}", "WERROR=1", f"CC={' '.join(compiler())}",
        f"CXX={' '.join(compiler('g++'))}", *argv, env=env, timeout=3600)


def build(*names):
    """The shim, the collector and these files of the build folder. Only the shim is optimised."""
    files = [FOLDER / name for name in ("libaccountd.so", "accountd", *names)]
    make(files[0])
    make("CFLAGS=-Og", *files[1:])
    return files


def with_libraries(files):
    """{path in the guest: file}, for these programs and all that they load."""
    placed = {f"/usr/local/bin/{file.name}": file for file in files}
    wanted, unread = {JEMALLOC, "libgcc_s.so.1", "ld-linux-aarch64.so.1"}, list(files)
    while unread:
        wanted |= set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", *unread).stdout))
        unread = [sysroot() / LIBRARIES / name for name in wanted if f"/lib/{name}" not in placed]
        placed.update({f"/lib/{file.name}": file for file in unread})
    return placed


def boot_with(folder, script, files, **options):
    return boot(folder, script, arch="arm64", files=with_libraries(files), icount=True,
                timeout=3600, **options)
