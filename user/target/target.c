#include "target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/in_root.h"
#include "target/proc_stat.h"

enum { MAX_PROC_FILE_BYTES = 256 << 20 };

struct target {
	pid_t pid;
	int pidfd;
	bool own_root; /* it was last seen in the collector's root */
	int root_fd;   /* else its root, kept for after its end; negative if not allowed */
	/* Opened at the first read, and replaced by dup3() alone, so a reader never finds it
	 * closed. */
	atomic_int memory_fd;
	_Atomic int64_t plain_since; /* sequentially consistent, as it is seldom used */
};

static struct target *target_new(pid_t pid, int pidfd)
{
	struct target *target = g_atomic_rc_box_new0(struct target);

	target->pid = pid;
	target->pidfd = pidfd;
	target->root_fd = -ESRCH;
	atomic_init(&target->memory_fd, -1);
	return target;
}

/* An open by pid reached the right process if the pidfd shows it alive afterwards. */
static int open_entry(const struct target *target, const char *name, int flags)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/%d/%s", target_thread(target), name);

	int fd = open(path, flags | O_CLOEXEC);
	int err = -errno;

	if (target_alive(target))
		return fd < 0 ? err : fd;
	if (fd >= 0)
		close(fd);
	return -ESRCH;
}

static bool is_own_root(int fd)
{
	struct statx theirs, ours;

	return statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) == 0 &&
	       statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) == 0 &&
	       (ours.stx_mask & STATX_MNT_ID) && theirs.stx_mnt_id == ours.stx_mnt_id &&
	       theirs.stx_ino == ours.stx_ino;
}

int target_open(pid_t pid, struct target **target)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pidfd < 0)
		return -errno;
	*target = target_new(pid, pidfd);

	int root_fd = open_entry(*target, "root", O_PATH | O_DIRECTORY);

	if (root_fd >= 0 && is_own_root(root_fd)) {
		(*target)->own_root = true;
		close(root_fd);
	} else {
		(*target)->root_fd = root_fd;
	}
	return 0;
}

struct target *target_of_descendant(pid_t pid)
{
	struct target *target = NULL;

	if (target_open(pid, &target) != 0 || !target)
		target = target_new(pid, -1);
	target->own_root = target->root_fd < 0;
	return target;
}

struct target *target_unopened(pid_t pid)
{
	return target_new(pid, -1);
}

struct target *target_ref(struct target *target)
{
	return g_atomic_rc_box_acquire(target);
}

static void target_clear(void *box)
{
	struct target *target = box;

	if (target->pidfd >= 0)
		close(target->pidfd);
	if (target->root_fd >= 0)
		close(target->root_fd);
	if (target->memory_fd >= 0)
		close(target->memory_fd);
}

void target_unref(struct target *target)
{
	if (target)
		g_atomic_rc_box_release_full(target, target_clear);
}

pid_t target_pid(const struct target *target)
{
	return target->pid;
}

int target_pidfd(const struct target *target)
{
	return target->pidfd;
}

bool target_alive(const struct target *target)
{
	struct pollfd ended = { .fd = target->pidfd, .events = POLLIN };

	return target->pidfd >= 0 && poll(&ended, 1, 0) <= 0;
}

pid_t target_thread(const struct target *target)
{
	struct proc_stat stat;

	if (proc_stat_read(target->pid, &stat) != 0 || !stat.leader_exited)
		return target->pid;

	g_autofree char *path = g_strdup_printf("/proc/%d/task", target->pid);
	g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);

	for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
		pid_t tid = (pid_t)strtol(name, NULL, 10);

		if (tid != target->pid)
			return tid;
	}
	return target->pid;
}

int target_open_proc(const struct target *target, const char *name)
{
	return open_entry(target, name, O_RDONLY);
}

int target_read_proc(const struct target *target, const char *name, char **text)
{
	int fd = target_open_proc(target, name);
	char chunk[16384];
	ssize_t length = 0;

	if (fd < 0)
		return fd;

	GString *all = g_string_new(NULL);

	while (all->len < MAX_PROC_FILE_BYTES && (length = read(fd, chunk, sizeof(chunk))) > 0)
		g_string_append_len(all, chunk, length);

	int err = length < 0 ? -errno : length > 0 ? -EFBIG : 0;

	close(fd);
	*text = g_string_free(all, err != 0);
	return err;
}

/* Sequentially consistent, which costs nothing beside the system call that follows. */
static int open_memory(const struct target *target)
{
	atomic_int *shared = (atomic_int *)&target->memory_fd;
	int fd = target_open_proc(target, "mem");
	int earlier = -1;

	if (fd < 0 || atomic_compare_exchange_strong(shared, &earlier, fd))
		return fd;
	dup3(fd, earlier, O_CLOEXEC);
	close(fd);
	return earlier;
}

void target_follow_exec(struct target *target)
{
	if (target->memory_fd >= 0)
		open_memory(target);
}

/* Not process_vm_readv(): it pins pages, which gives a forked target its own copy of each. */
ssize_t target_read(const struct target *target, uint64_t address, void *buffer, size_t bytes)
{
	int fd = target->memory_fd >= 0 ? target->memory_fd : open_memory(target);

	if (fd < 0 || !bytes)
		return MIN(fd, 0);

	ssize_t length = pread(fd, buffer, bytes, (off_t)address);

	if (length < 0)
		return errno == EIO || errno == EINVAL ? -EFAULT : -errno;
	return length ? length : -ESRCH;
}

int64_t target_plain_since(const struct target *target)
{
	return atomic_load(&target->plain_since);
}

void target_set_plain_since(struct target *target, int64_t events)
{
	atomic_store(&target->plain_since, events);
}

/*
 * Before Linux 6.8, maps names the inode beneath an overlay, and stat() may give another: after a
 * chmod, that of the lower layer's file. So this maps the file, untouched, and sees what maps says.
 */
static bool maps_alike(int fd, const struct mapping *theirs)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	g_autoptr(GArray) maps = NULL;
	const struct mapping *ours = NULL;
	struct target *self = NULL;

	if (page == MAP_FAILED)
		return false;
	if (target_open(getpid(), &self) == 0 && target_read_maps(self, &maps) == 0)
		ours = target_find_mapping(maps, (uintptr_t)page);
	target_unref(self);
	munmap(page, 1);
	return ours && ours->inode == theirs->inode && ours->device == theirs->device;
}

/* Consumes an O_PATH descriptor, which opened nothing, and opens its file if that is regular. */
static int open_regular(int path_fd, const struct mapping *mapping)
{
	struct stat file;
	char link[64];
	int fd;

	if (path_fd < 0)
		return path_fd;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	if (fstat(path_fd, &file) != 0 || !S_ISREG(file.st_mode))
		fd = -EINVAL;
	else if ((fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
		fd = -errno;
	close(path_fd);
	if (fd < 0 || !mapping || file.st_ino == mapping->inode || maps_alike(fd, mapping))
		return fd;
	close(fd);
	return -ESTALE;
}

static int resolve(const struct target *target, const char *path)
{
	int root_fd = open_entry(target, "root", O_PATH | O_DIRECTORY);

	if (root_fd < 0 && target->own_root)
		root_fd = open("/", O_PATH | O_CLOEXEC);
	else if (root_fd < 0 && target->root_fd >= 0)
		root_fd = fcntl(target->root_fd, F_DUPFD_CLOEXEC, 0);
	if (root_fd < 0)
		return -EACCES;

	int fd = in_root_resolve(root_fd, path);

	close(root_fd);
	return fd;
}

int target_open_path(const struct target *target, const char *path)
{
	return open_regular(resolve(target, path), NULL);
}

int target_open_mapping(const struct target *target, const struct mapping *mapping)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);

	int fd = open_regular(open_entry(target, name, O_PATH), NULL);

	/* map_files needs a capability. Without it, a deleted executable is still at hand. */
	if (fd < 0 && mapping->deleted)
		return open_regular(open_entry(target, "exe", O_PATH), mapping);
	return fd < 0 ? open_regular(resolve(target, mapping->path), mapping) : fd;
}
