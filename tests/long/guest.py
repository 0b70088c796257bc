"""Runs a shell script as root in a throw-away QEMU guest, and brings back the files it writes.

A guest is where tests may make cgroups, swap, provoke the OOM killer or try another kernel:

    out = boot(tmp_path, "accountd doctor > doctor.txt", programs=[ACCOUNTD], kernel="5.10")
    assert "..." in (out / "doctor.txt").read_text()

The kernels are Debian's, unpacked under the build folder and never installed. A boot costs about
five seconds of CPU, and a program runs ten times slower, so put many checks into each.
"""

import base64
import fcntl
import io
import lzma
import os
import pathlib
import re
import shutil
import stat
import tarfile

from harness import BUILD, MIB, run

CACHE = pathlib.Path(os.environ.get("ACCOUNTD_GUEST_CACHE", BUILD / "guest"))

# The Debian suite that has each kernel, and the package that depends on its newest build.
KERNELS = {
    "5.10": ("bullseye", "linux-image-cloud-{arch}"),
    "6.1": ("bookworm", "linux-image-cloud-{arch}"),
    "6.12": ("bookworm", "linux-image-6.12-cloud-{arch}"),
    "6.12-16k": ("bookworm", "linux-image-6.12-{arch}-16k"),  # arm64 with pages of 16 KiB
}
MACHINES = {
    "amd64": (["qemu-system-x86_64", "-cpu", "max,la57=off"], "ttyS0"),
    "arm64": (["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on,sve256=on"],
              "ttyAMA0"),
}
# On a busy host the check of the timer fails, and the kernel panics.
KERNEL_OPTIONS = "quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check"
MOUNT_CGROUPS = {
    1: """mount -t tmpfs none /sys/fs/cgroup
mkdir /sys/fs/cgroup/memory
mount -t cgroup -o memory none /sys/fs/cgroup/memory""",
    2: """mount -t cgroup2 none /sys/fs/cgroup
echo +memory > /sys/fs/cgroup/cgroup.subtree_control""",
}

INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /out /run /etc
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin:/usr/bin HOME=/tmp
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mkdir /dev/shm /dev/pts
mount -t tmpfs none /dev/shm
mount -t devpts none /dev/pts
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp /out
ip link set lo up
dmesg -n 1
disk() {{
    until name=$(grep -ls "^$1 " /sys/block/*/device/serial); do sleep 0.1; done
    name=/dev/$(echo "$name" | cut -d/ -f4)
    until [ -b "$name" ]; do sleep 0.1; done
    echo "$name"
}}
{setup}
exec sh /work
"""

# The files come back over the console, which every machine has, once the kernel is silent on it.
WORK = """cd /out
sh -e /script < /dev/null
echo "guest: status $?"
dmesg > dmesg.txt
echo "guest: files"
tar c . 2>/dev/null | gzip -1 | base64
echo "guest: end"
reboot -f
"""

# There, Debian's programs come before busybox's.
HAND_TO_SYSTEMD = """mkdir /new
mount -t ext4 $(disk root) /new
mkdir -p /usr/local/busybox /new/usr/local /new/out
cp /bin/busybox /usr/local/busybox
/usr/local/busybox/busybox --install -s /usr/local/busybox
cp -a /usr/local/* /new/usr/local
cp /work /script /new
tr -d - < /proc/sys/kernel/random/uuid > /new/etc/machine-id
cat > /new/etc/systemd/system/work.service <<END
[Service]
Environment=PATH=/usr/local/bin:/usr/bin:/usr/sbin:/usr/local/busybox
ExecStart=/bin/sh /work
StandardOutput=tty
END
umount /sys/fs/cgroup
exec switch_root /new /lib/systemd/systemd --unit=work.service --show-status=no"""


def debian_mirrors():
    """The addresses from which this machine's apt takes Debian, and its security updates."""
    listed = run("apt-get", "indextargets", "--format", "$(LABEL)=$(REPO_URI)").stdout
    mirrors = dict(line.split("=", 1) for line in listed.splitlines())
    return mirrors["Debian"], mirrors["Debian-Security"]


def private_apt(suite, arch):
    """Options that give apt lists of its own, so that the machine's are left alone."""
    folder = CACHE / f"apt-{suite}-{arch}"
    options = [f"-oDir::State={folder}", f"-oDir::State::status={os.devnull}",
               f"-oDir::Cache={folder}", f"-oDir::Etc::SourceList={folder}/sources.list",
               f"-oDir::Etc::SourceParts={os.devnull}", f"-oAPT::Architecture={arch}",
               f"-oAPT::Architectures={arch}"]
    if not (folder / "updated").exists():
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        main, security = debian_mirrors()
        key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        sources = [f"deb {key} {main} {suite} main\n"]
        if suite == "bookworm":  # 6.12 is only among its security updates
            sources.append(f"deb {key} {security} {suite}-security main\n")
        (folder / "sources.list").write_text("".join(sources))
        # These hooks would refresh caches of the machine itself.
        hooks = folder / "no-hooks.conf"
        hooks.write_text("#clear APT::Update::Post-Invoke-Success;\n")
        run("apt-get", "-c", hooks, *options, "update", timeout=900)
        (folder / "updated").touch()
    return options


def unpacked(package, suite="bookworm", arch="amd64", follow=False):
    """The folder that holds a package's files; with `follow`, those of its first dependency."""
    folder = CACHE / f"{package}-{suite}-{arch}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        if not folder.exists():
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            apt, work = private_apt(suite, arch), CACHE / "download"
            if follow:
                depends = run("apt-cache", *apt, "depends", package, timeout=900).stdout
                package = re.search(r"Depends: (\S+)", depends)[1]
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            run("apt-get", *apt, "download", package, cwd=work, timeout=900)
            run("dpkg-deb", "-x", next(work.glob("*.deb")), work / "files", timeout=900)
            (work / "files").rename(folder)
            shutil.rmtree(work)
    return folder


def kernel_files(version="6.1", arch="amd64"):
    suite, package = KERNELS[version]
    return unpacked(package.format(arch=arch), suite, arch, follow=True)


def libraries_of(program):
    """The loader and the libraries of a program built for this machine."""
    return re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout)


def write_initrd(path, entries):
    """A cpio archive of {path in the guest: bytes, or a file or folder to copy}."""
    written = set()

    def add(name, mode, data=b""):
        if name in written or name == name.parent:
            return
        add(name.parent, stat.S_IFDIR | 0o755)
        written.add(name)
        encoded = os.fsencode(str(name).lstrip("/")) + b"\0"
        fields = len(written), mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(encoded), 0
        for part in b"070701" + b"".join(b"%08x" % field for field in fields) + encoded, data:
            archive.write(part + bytes(-len(part) % 4))

    def copy(name, source):
        if isinstance(source, bytes):
            add(name, stat.S_IFREG | 0o755, source)
        elif source.is_dir():
            for child in source.iterdir():
                copy(name / child.name, child)
        elif source.is_file():
            add(name, source.stat().st_mode | 0o444, source.read_bytes())

    with open(path, "wb") as archive:
        for name, source in entries.items():
            copy(pathlib.PurePosixPath(name), source)
        add(pathlib.PurePosixPath("/TRAILER!!!"), 0)


def module_bytes(kernel, name):
    path = next(kernel.glob(f"**/{name}.ko*"))
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def attach_disk(folder, name, size_mib, contents=None):
    with open(folder / f"{name}.img", "wb") as image:
        image.truncate(size_mib * MIB)
    if contents:
        run("/sbin/mke2fs", "-q", "-t", "ext4", "-d", contents, image.name, timeout=900)
    return ["-drive", f"file={image.name},format=raw,if=none,id={name},cache=unsafe",
            "-device", f"nvme,drive={name},serial={name}"]


def boot(folder, script, *, programs=(), files=None, kernel="6.1", arch="amd64", cgroup=2,
         swap_mib=0, disk_mib=0, modules=(), icount=False, memory_mib=1024, cpus=1, append="",
         systemd=None, timeout=900):
    """Runs `script` with busybox's `sh -e` in /out, and returns that folder's copy.

    The copy also holds console.txt and dmesg.txt. A script that fails, fails the test.

    programs  Programs and libraries, put in /usr/local/bin, with the libraries that they need.
    files     {path in the guest: bytes, or a file or folder}. For arm64, list libraries here.
    cgroup    The version that has the memory controller, mounted where systemd puts it.
    swap_mib  A disk that is in use as swap.
    disk_mib  A disk with an empty file system, mounted on /disk.
    modules   Kernel modules to load, in order, each with its parameters: "brd rd_nr=1".
    icount    Time follows instructions, whatever the host's load. Probes need this. With no
              disk, the guest's idle time then passes at once.
    append    More of the kernel's command line.
    systemd   A root folder that has systemd (roots.py). The script runs in a copy, as a service,
              and of the other files only /usr/local is there.
    """
    image = kernel_files(kernel, arch)
    qemu, console = MACHINES[arch]
    setup, options = [MOUNT_CGROUPS[cgroup]], []
    entries = {"/bin/busybox": unpacked("busybox-static", arch=arch) / "bin/busybox",
               "/script": script.encode(), "/work": WORK.encode(), **(files or {})}
    for program in map(pathlib.Path, programs):
        entries[f"/usr/local/bin/{program.name}"] = program
        entries.update({library: pathlib.Path(library) for library in libraries_of(program)})
    for module in modules:
        name, _, parameters = module.partition(" ")
        entries[f"/modules/{name}.ko"] = module_bytes(image, name)
        setup.append(f"insmod /modules/{name}.ko {parameters}")
    folder.mkdir(parents=True, exist_ok=True)
    if swap_mib:
        options += attach_disk(folder, "swap", swap_mib)
        setup.append("mkswap $(disk swap) > /dev/null && swapon $(disk swap)")
    if disk_mib:
        options += attach_disk(folder, "data", disk_mib)
        setup.append("mke2fs $(disk data) > /dev/null && mkdir /disk && "
                     "mount -t ext4 $(disk data) /disk")
    if systemd:
        options += attach_disk(folder, "root", 512, systemd)
        setup.append(HAND_TO_SYSTEMD)
    if icount:
        # Skipping idle time would make every request to a disk time out.
        options += ["-icount", "shift=2" if "-drive" in options else "shift=2,sleep=off"]
    entries["/init"] = INIT.format(setup="\n".join(setup)).encode()
    write_initrd(folder / "initrd", entries)
    # In a file, the console can be read while the guest runs, and after it has hung.
    log = folder / "console.log"
    try:
        run(*qemu, "-accel", "tcg", "-smp", cpus, "-m", memory_mib, "-nodefaults", "-nic", "none",
            "-display", "none", "-serial", f"file:{log}", "-no-reboot", *options,
            "-kernel", next(image.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd", "-append",
            f"console={console} {KERNEL_OPTIONS} {append}",
            timeout=timeout)
    finally:
        for large in folder / "initrd", *folder.glob("*.img"):
            large.unlink()
    return collect(log.read_text(errors="replace"), folder / "out")


def collect(console, out):
    said, _, rest = console.partition("guest: files\n")
    assert "guest: end" in rest, f"the guest stopped early:\n{console[-4000:]}"
    archive = io.BytesIO(base64.b64decode(rest.partition("guest: end")[0]))
    with tarfile.open(fileobj=archive) as files:
        files.extractall(out, [member for member in files if member.isfile()])
    (out / "console.txt").write_text(said)
    assert "guest: status 0\n" in said, f"the script failed:\n{said[-4000:]}"
    return out
