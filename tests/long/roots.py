"""Root folders made of Debian's packages, of any release and architecture.

The packages are only unpacked: none of their scripts runs, and this machine's own are left alone.
"""

import fcntl
import os
import shutil
import zlib

from harness import run
from long.guest import CACHE, private_apt


def apt(suite, arch):
    """Options that point apt at another release."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return private_apt(suite, arch)


def unpack_all(archives, root):
    for name in "bin", "sbin", "lib", "lib64":
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for archive in archives:
        run("bash", "-ec", 'set -o pipefail; dpkg-deb --fsys-tarfile "$1" | '
            'tar -x --keep-directory-symlink -C "$2"', "-", archive, root, timeout=900)
    # Seen from outside, as by a cross-compiler, an absolute link would lead out of the root.
    for link in run("find", root, "-lname", "/*", "!", "-lname", "/dev/*").stdout.splitlines():
        target = os.path.relpath(f"{root}{os.readlink(link)}", os.path.dirname(link))
        os.unlink(link)
        os.symlink(target, link)
    for name in "proc", "sys", "dev", "tmp", "run", "etc", "mnt":
        (root / name).mkdir(exist_ok=True)


def debian_root(suite, packages, arch="amd64"):
    """A folder with the packages and all that they depend on. It is shared: do not write to it."""
    root = CACHE / f"root-{suite}-{arch}-{zlib.crc32(' '.join(sorted(packages)).encode()):08x}"
    options, work = apt(suite, arch), root.with_suffix(".work")
    with open(root.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            shutil.rmtree(work, ignore_errors=True)
            (work / "partial").mkdir(parents=True)
            run("apt-get", *options, f"-oDir::Cache::Archives={work}", "-oDebug::NoLocking=1", "-y",
                "--download-only", "--no-install-recommends", "install", *packages, timeout=1800)
            unpack_all(sorted(work.glob("*.deb")), work / "root")
            (work / "root").rename(root)
            shutil.rmtree(work)
    return root


def run_inside(root, script, mounts, **options):
    """Runs a script in the root, read-only, with {name under /mnt: folder} and no other process."""
    binds = "".join(f"mkdir '{root}/mnt/{name}'; mount --rbind '{folder}' '{root}/mnt/{name}'\n"
                    for name, folder in mounts.items())
    enter = f"""mount --bind -o ro {root} {root}
        mount -t proc none {root}/proc; mount -t tmpfs none {root}/tmp
        mount -t tmpfs none {root}/mnt; mount --rbind /dev {root}/dev; mount --rbind /sys {root}/sys
        {binds}
        exec chroot {root} /bin/sh -ec "$1"
    """
    return run("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", enter, "-",
               script, env={"PATH": "/usr/bin:/usr/sbin"}, **options)
