#include "base/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/libc.h"

static struct layout_range *own_ranges;
static bool confined;
static __thread bool thread_is_strict __attribute__((tls_model("initial-exec")));
static clockid_t clock_id = CLOCK_MONOTONIC;
static int (*read_clock)(clockid_t clock, struct timespec *time) = clock_gettime;

void *kernel_map(size_t bytes)
{
	if (thread_is_strict)
		return NULL;

	void *start = (void *)syscall(SYS_mmap, NULL, bytes, PROT_NONE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);

	if (start == MAP_FAILED)
		return NULL;
	/* Under mlockall(), mprotect() would fill the range. Only a locked range refuses this. */
	if (!kernel_advise(start, bytes, MADV_DONTNEED) && !kernel_confined())
		syscall(SYS_munlock, start, bytes);
	kernel_advise(start, bytes, MADV_NOHUGEPAGE);
	if (syscall(SYS_mprotect, start, bytes, PROT_READ | PROT_WRITE) != 0) {
		kernel_unmap(start, bytes);
		return NULL;
	}
	return start;
}

bool kernel_map_once(void **at, size_t bytes)
{
	void *ours = load_acquire(at) ? NULL : kernel_map(bytes);

	if (!ours || change(at, NULL, ours))
		return ours;
	kernel_unmap(ours, bytes);
	return false;
}

void kernel_list_own_in(struct layout_range ranges[LAYOUT_OWN_RANGES])
{
	own_ranges = ranges;
}

void kernel_list_own(const void *start, size_t bytes)
{
	for (size_t i = 0; i < LAYOUT_OWN_RANGES; i++) {
		if (change(&own_ranges[i].start, 0, (uintptr_t)start)) {
			store_release(&own_ranges[i].end, (uintptr_t)start + bytes);
			return;
		}
	}
}

bool kernel_blank(void *start, size_t bytes)
{
	return syscall(SYS_mmap, start, bytes, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
		       0L) == (long)start;
}

void kernel_unmap(void *start, size_t bytes)
{
	syscall(SYS_munmap, start, bytes);
}

bool kernel_advise(void *start, size_t bytes, int advice)
{
	/* A seccomp filter may allow only the advice that allocators give, and none gives these. */
	if (kernel_confined() && (advice == MADV_REMOVE || advice == MADV_POPULATE_READ ||
				  advice == MADV_POPULATE_WRITE))
		return false;
	return !thread_is_strict && syscall(SYS_madvise, start, bytes, advice) == 0;
}

void kernel_prepare_fence(void)
{
	syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

bool kernel_fence_threads(void)
{
	return !kernel_confined() &&
	       syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool kernel_confined(void)
{
	return load_relaxed(&confined) || thread_is_strict;
}

void kernel_confine(void)
{
	store_relaxed(&confined, true);
}

void kernel_set_strict(bool strict)
{
	thread_is_strict = strict;
}

bool kernel_is_strict(void)
{
	return thread_is_strict;
}

void kernel_avoid_cycle_counter(void)
{
	store_relaxed(&clock_id, CLOCK_MONOTONIC_COARSE);
}

/* getrusage() would not do: its peak carries over from the image before an exec. */
int64_t kernel_peak_rss_bytes(void)
{
	static const char field[] = "\nVmHWM:";
	char status[2048];

	if (kernel_confined())
		return 0;
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	long length = syscall(SYS_read, fd, status, sizeof(status) - 1);
	syscall(SYS_close, fd);
	status[length > 0 ? length : 0] = '\0';

	const char *found = strstr(status, field);
	char *unit = NULL;
	int64_t kib = found ? (int64_t)libc_strtoull(found + strlen(field), &unit, 10) : 0;

	return unit && *unit == ' ' ? kib * 1024 : 0;
}

/* The futex call reads the word and wakes nobody, so it only tests the address. */
bool kernel_can_read(uintptr_t address)
{
	return !kernel_confined() && (syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L,
					      &(int){ 0 }, 0) == 0 ||
				      errno != EFAULT);
}

void kernel_use_clock(int (*function)(clockid_t clock, struct timespec *time))
{
	if (function)
		read_clock = function;
}

uint64_t kernel_now_ns(void)
{
	struct timespec now = { 0 };

	read_clock(load_relaxed(&clock_id), &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
