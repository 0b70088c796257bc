/* Opens a page, and copies bytes out of it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/access.h"

int page_copy_memory(const struct target *target, uint64_t address, void *buffer, size_t bytes)
{
	ssize_t got = target_read(target, address, buffer, bytes);

	if (got < 0 && got != -EFAULT && got != -EIO && got != -EINVAL)
		return (int)got;
	return got == (ssize_t)bytes ? 0 : -EPROTO;
}

static int copy(const struct page *page, uint64_t offset, uint64_t address, void *buffer,
		size_t bytes)
{
	if (page->fd < 0)
		return page_copy_memory(page->target, address, buffer, bytes);
	return pread(page->fd, buffer, bytes, (off_t)offset) == (ssize_t)bytes ? 0 : -EPROTO;
}

int page_copy_head(const struct page *page, size_t offset, void *buffer, size_t bytes)
{
	return copy(page, offset, page->address + offset, buffer, bytes);
}

int page_copy_header(const struct page *page, struct format_header *header)
{
	int err = page_copy_head(page, 0, header, sizeof(*header));

	if (!err && header->magic == FORMAT_MAGIC && header->id == page->info.id)
		return 0;
	/* Seen through the target, a page vanishes at an exec. */
	if (page->fd < 0 && (!err || err == -EPROTO))
		return -ESRCH;
	return err ? err : -EPROTO;
}

int page_find_region(const struct page *page, const struct format_header *header,
		     enum format_region_id id, uint64_t max_bytes, struct format_region *region)
{
	*region = header->regions[id];
	if (region->used_bytes > region->capacity_bytes || region->capacity_bytes > max_bytes ||
	    region->offset > PAGE_MAX_BYTES)
		return -EPROTO;
	/* Bytes are claimed before they are mapped. */
	if (page->fd < 0)
		region->used_bytes =
			MIN(region->used_bytes,
			    UINT64_C(1) << (region->window & FORMAT_WINDOW_ORDER_MASK));
	return 0;
}

int page_copy_region(const struct page *page, const struct format_region *region, uint64_t offset,
		     void *buffer, size_t bytes)
{
	uint64_t window = region->window & ~(uint64_t)FORMAT_WINDOW_ORDER_MASK;

	return copy(page, region->offset + offset, window + offset, buffer, bytes);
}

static bool in_range(int64_t bytes)
{
	return bytes >= 0 && bytes <= PAGE_MAX_BYTES;
}

static int read_info(struct page *page)
{
	struct format_header header;
	int err = page_copy_head(page, 0, &header, sizeof(header));

	if (err)
		return err;
	if (header.magic != FORMAT_MAGIC || header.version == 0)
		return -EPROTO;
	if (header.version > FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	if (header.pid <= 0 || header.ppid < 0 || !in_range(header.sample_bytes) ||
	    !in_range(header.min_size_bytes) || !in_range(header.giant_bytes))
		return -EPROTO;

	page->table_address = header.table_address;
	page->table_version = header.table_version;
	page->owner_address = header.owner_address;
	page->info = (struct page_info){
		.id = header.id,
		.pid = header.pid,
		.ppid = header.ppid,
		.forked = header.flags & FORMAT_FORKED,
		.inherited_bytes = page_clamp(header.inherited_bytes, PAGE_MAX_BYTES),
		.sample_bytes = header.sample_bytes,
		.min_size_bytes = header.min_size_bytes,
		.giant_bytes = header.giant_bytes,
		.calls_tls_offset = header.calls_tls_offset,
		.next_malloc = header.next_malloc,
		.preloaded = header.flags & FORMAT_PRELOADED,
		.bypassed = header.flags & FORMAT_BYPASSED,
	};
	return 0;
}

static int finish_opening(struct page *opened, int err, struct page **page)
{
	if (!err)
		err = read_info(opened);
	if (err)
		page_unref(opened);
	*page = err ? NULL : opened;
	return err;
}

int page_adopt(int fd, struct page **page)
{
	struct page *opened = g_atomic_rc_box_new0(struct page);
	/* Only a memfd has seals, and reading one never waits for a device or a server. */
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	bool sound = seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
		     status.st_size >= (off_t)sizeof(struct format_head);

	opened->fd = fd;
	opened->inode = sound ? status.st_ino : 0;
	return finish_opening(opened, sound ? 0 : -EPROTO, page);
}

/* A descriptor outlives the target, but takes a privilege that reading its memory does not. */
static int open_mapping(struct target *target, const struct mapping *mapping, struct page **page)
{
	int fd = target_open_mapping(target, mapping);

	if (fd >= 0)
		return page_adopt(fd, page);

	struct page *opened = g_atomic_rc_box_new0(struct page);

	opened->fd = -1;
	opened->target = target_ref(target);
	opened->address = mapping->start;
	opened->inode = mapping->inode;
	return finish_opening(opened, 0, page);
}

/* Only anonymous memory is read, as a file's may wait for a server. */
static bool is_disowned(const struct page *page, const struct target *target, GArray *maps)
{
	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t id;

		if (page->owner_address < mapping->start ||
		    page->owner_address > mapping->end - sizeof(id) || mapping->inode)
			continue;

		int err = page_copy_memory(target, page->owner_address, &id, sizeof(id));

		/* Without the right to read it, the pid alone must tell. */
		return err ? err == -EPROTO : id != page->info.id;
	}
	return true;
}

/* The last number of NStgid; the pid itself on a kernel with no pid namespaces. */
static pid_t innermost_pid(const struct target *target)
{
	g_autofree char *status = NULL;
	pid_t pid = target_pid(target);
	char *at = target_read_proc(target, "status", &status) ? NULL : strstr(status, "\nNStgid:");

	for (at = at ? at + strlen("\nNStgid:") : NULL; at && *at == '\t';)
		pid = (pid_t)strtol(at, &at, 10);
	return pid;
}

/* A child maps its parent's page until its first call, and a vfork child until its exec. */
static bool is_own(const struct page *page, const struct target *target, GArray *maps)
{
	return !is_disowned(page, target, maps) && page->info.pid == innermost_pid(target);
}

bool page_is_mapping(const struct mapping *mapping)
{
	return mapping->shared && strcmp(mapping->path, "/memfd:" FORMAT_NAME) == 0;
}

int page_find(struct target *target, struct page **page)
{
	/* A process has one head, but two while it replaces its parent's. */
	enum { MAX_HEADS = 8 };
	g_autoptr(GArray) maps = NULL;
	int err = target_read_maps(target, &maps), result = -ENOENT;

	*page = NULL;
	if (err)
		return err;
	for (guint i = 0, heads = 0; i < maps->len && heads < MAX_HEADS; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t magic = 1;

		if (!page_is_mapping(mapping) || mapping->offset != 0)
			continue;
		heads++;
		/* The shim writes the magic number last. */
		if (page_copy_memory(target, mapping->start, &magic, sizeof(magic)) == -EPROTO ||
		    magic == 0)
			continue;
		err = open_mapping(target, mapping, page);
		if (!err && is_own(*page, target, maps))
			return 0;
		g_clear_pointer(page, page_unref);
		result = err ? err : result;
	}
	return result;
}

struct page *page_ref(struct page *page)
{
	return g_atomic_rc_box_acquire(page);
}

static void clear(void *box)
{
	struct page *page = box;

	if (page->fd >= 0)
		close(page->fd);
	target_unref(page->target);
}

void page_unref(struct page *page)
{
	if (page)
		g_atomic_rc_box_release_full(page, clear);
}

const struct page_info *page_info(const struct page *page)
{
	return &page->info;
}
