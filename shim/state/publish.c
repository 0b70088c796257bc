#include "state/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "state/launcher.h"
#include "state/thread.h"

/* Little is mapped at first, for the sake of `ulimit -v` and mlockall(). */
enum { FIRST_ORDER = 16 };

enum { HEAD_BYTES = sizeof(thread_area->head_pages) };
_Static_assert(HEAD_BYTES >= sizeof(struct format_head), "the head has room");

static const size_t full_capacity_bytes[FORMAT_REGIONS] = {
	[FORMAT_REGION_MODULES] = FORMAT_MODULES_MAX_BYTES,
	[FORMAT_REGION_MARKS] = FORMAT_MARKS * sizeof(struct format_mark),
	[FORMAT_REGION_STACKS] = FORMAT_STACKS_MAX_BYTES,
	[FORMAT_REGION_SAMPLES] = FORMAT_SAMPLES_MAX_BYTES,
};

struct publish_region publish_regions[FORMAT_REGIONS];
struct format_header *published;

/* Lays the regions out within the limit on a file's size, past which the kernel sends a signal. */
static size_t plan_file(struct format_region plan[FORMAT_REGIONS])
{
	struct rlimit limit = { 0 };

	syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
	for (size_t most = (size_t)1 << PUBLISH_MAX_ORDER; most >= (size_t)1 << FIRST_ORDER;
	     most /= 2) {
		size_t end = HEAD_BYTES;

		for (size_t i = 0; i < FORMAT_REGIONS; i++) {
			size_t bytes =
				full_capacity_bytes[i] < most ? full_capacity_bytes[i] : most;

			plan[i] = (struct format_region){ .offset = end, .capacity_bytes = bytes };
			end += bytes;
		}
		if (end <= limit.rlim_cur)
			return end;
	}
	return 0;
}

/* Returns a descriptor, or a negative errno. */
static int create_file(struct format_region plan[FORMAT_REGIONS])
{
	size_t bytes = plan_file(plan);

	if (!bytes)
		return -EFBIG;

	int fd = (int)syscall(SYS_memfd_create, FORMAT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	if (syscall(SYS_ftruncate, fd, bytes) != 0 ||
	    syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
		int err = -errno;

		syscall(SYS_close, fd);
		return err;
	}
	return fd;
}

static void *map_file(int fd, size_t offset, size_t bytes)
{
	void *start = (void *)syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				      offset);

	return start == MAP_FAILED ? NULL : start;
}

/*
 * A call that a signal handler interrupted in order to fork may still write to its parent's
 * windows. So private memory takes their place, until the next fork.
 */
static void close_regions(void)
{
	static struct publish_region closed[FORMAT_REGIONS];

	for (size_t i = 0; i < FORMAT_REGIONS; i++) {
		struct publish_region *region = &publish_regions[i];

		for (unsigned order = FIRST_ORDER; order <= PUBLISH_MAX_ORDER; order++) {
			if (closed[i].windows[order])
				kernel_unmap(closed[i].windows[order], (size_t)1 << order);
			if (region->windows[order] &&
			    !kernel_blank(region->windows[order], (size_t)1 << order))
				region->windows[order] = NULL;
		}
		closed[i] = *region;
		*region = (struct publish_region){ 0 };
	}
}

static void open_regions(int fd, const struct format_region plan[FORMAT_REGIONS])
{
	for (size_t i = 0; i < FORMAT_REGIONS; i++) {
		char *window = map_file(fd, plan[i].offset, (size_t)1 << FIRST_ORDER);

		if (!window)
			continue;
		publish_regions[i].capacity_bytes = plan[i].capacity_bytes;
		publish_regions[i].order = FIRST_ORDER;
		publish_regions[i].windows[FIRST_ORDER] = window;
		published->regions[i] = plan[i];
		published->regions[i].window = (uintptr_t)window + FIRST_ORDER;
	}
}

void publish_lost_handoff(struct format_header *header, int cause)
{
	store_relaxed(&header->lost_handoff_cause,
		      cause >= 0 && kernel_confined() ? FORMAT_HANDOFF_CONFINED : cause);
	add_relaxed(&header->lost_handoffs, 1);
}

bool publish_open(void (*fill)(struct format_head *head))
{
	struct format_region plan[FORMAT_REGIONS];
	struct format_head *old = &thread_area->head, *head = NULL;
	int fd = kernel_confined() ? -EPERM : create_file(plan), err = fd < 0 ? -fd : 0;

	close_regions();
	if (!err && !(head = map_file(fd, 0, HEAD_BYTES)))
		err = errno;
	if (!head)
		head = kernel_map(HEAD_BYTES);
	if (head) {
		published = &head->header;
		if (!err)
			open_regions(fd, plan);
		fill(head);
	}

	/* If the launcher did not get this segment, the loss is counted in the parent's. */
	if (!launcher_send_segment(err ? -1 : fd, err))
		publish_lost_handoff(&old->header, errno);
	if (fd >= 0)
		syscall(SYS_close, fd);

	/* The head moves to its fixed place, right after the private parts of the slots. */
	published = &old->header;
	return head && syscall(SYS_mremap, head, (size_t)HEAD_BYTES, (size_t)HEAD_BYTES,
			       MREMAP_MAYMOVE | MREMAP_FIXED, old) == (long)old;
}

OUTLINED static bool widen(enum format_region_id id, unsigned from, unsigned order)
{
	struct publish_region *region = &publish_regions[id];
	char *narrow = load_acquire(&region->windows[from]);

	if (kernel_is_strict())
		return false;

	/* With no old size, mremap() maps the same file again, and needs no descriptor. */
	char *wide = (char *)syscall(SYS_mremap, narrow, 0L, (size_t)1 << order, MREMAP_MAYMOVE);

	if (wide == MAP_FAILED)
		return false;
	if (change(&region->windows[order], NULL, wide)) {
		uint64_t *window = &published->regions[id].window, seen = load_relaxed(window);

		while ((seen & FORMAT_WINDOW_ORDER_MASK) < order &&
		       !swap_if(window, &seen, (uintptr_t)wide + order))
			;
		/* The contents stay in the file. This only keeps RSS from counting them twice. */
		kernel_advise(narrow, (size_t)1 << from, MADV_DONTNEED);
	} else {
		kernel_unmap(wide, (size_t)1 << order);
	}
	raise_to(&region->order, order);
	return true;
}

void *publish_reach(enum format_region_id id, size_t offset, size_t bytes)
{
	struct publish_region *region = &publish_regions[id];
	unsigned order = load_acquire(&region->order);

	if (unlikely(offset + bytes > region->capacity_bytes))
		return NULL;
	if (unlikely(offset + bytes > (size_t)1 << order)) {
		unsigned from = order;

		order = 64 - __builtin_clzll(offset + bytes - 1);
		if (!widen(id, from, order))
			return NULL;
	}
	raise_to(&published->regions[id].used_bytes, offset + bytes);
	return load_acquire(&region->windows[order]) + offset;
}

void *publish_append(enum format_region_id id, size_t bytes, size_t *offset)
{
	uint64_t *used = &published->regions[id].used_bytes, seen = load_relaxed(used);

	do {
		if (seen + bytes > publish_regions[id].capacity_bytes)
			return NULL;
	} while (!swap_if(used, &seen, seen + bytes));
	*offset = seen;
	return publish_reach(id, seen, bytes);
}

void publish_text(char *field, size_t field_bytes, const char *text)
{
	size_t length = text ? strnlen(text, field_bytes - 1) : 0;

	if (length > 0)
		memcpy(field, text, length);
	memset(field + length, 0, field_bytes - length);
}
