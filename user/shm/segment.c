/* Opens a segment, and copies bytes out of it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/access.h"

int segment_copy_memory(const struct target *target, uint64_t address, void *buffer, size_t bytes)
{
	ssize_t got = target_read(target, address, buffer, bytes);

	if (got < 0 && got != -EFAULT && got != -EIO && got != -EINVAL)
		return (int)got;
	return got == (ssize_t)bytes ? 0 : -EPROTO;
}

static int copy(const struct segment *segment, uint64_t offset, uint64_t address, void *buffer,
		size_t bytes)
{
	if (segment->fd < 0)
		return segment_copy_memory(segment->target, address, buffer, bytes);
	return pread(segment->fd, buffer, bytes, (off_t)offset) == (ssize_t)bytes ? 0 : -EPROTO;
}

int segment_copy_head(const struct segment *segment, size_t offset, void *buffer, size_t bytes)
{
	return copy(segment, offset, segment->address + offset, buffer, bytes);
}

int segment_copy_header(const struct segment *segment, struct format_header *header)
{
	int err = segment_copy_head(segment, 0, header, sizeof(*header));

	if (!err && header->magic == FORMAT_MAGIC && header->id == segment->info.id)
		return 0;
	/* Seen through the target, a segment vanishes at an exec. */
	if (segment->fd < 0 && (!err || err == -EPROTO))
		return -ESRCH;
	return err ? err : -EPROTO;
}

int segment_find_region(const struct segment *segment, const struct format_header *header,
			enum format_region_id id, uint64_t max_bytes, struct format_region *region)
{
	*region = header->regions[id];
	if (region->used_bytes > region->capacity_bytes || region->capacity_bytes > max_bytes ||
	    region->offset > SEGMENT_MAX_BYTES)
		return -EPROTO;
	/* Bytes are claimed before they are mapped. */
	if (segment->fd < 0)
		region->used_bytes =
			MIN(region->used_bytes,
			    UINT64_C(1) << (region->window & FORMAT_WINDOW_ORDER_MASK));
	return 0;
}

int segment_copy_region(const struct segment *segment, const struct format_region *region,
			uint64_t offset, void *buffer, size_t bytes)
{
	uint64_t window = region->window & ~(uint64_t)FORMAT_WINDOW_ORDER_MASK;

	return copy(segment, region->offset + offset, window + offset, buffer, bytes);
}

static bool in_range(int64_t bytes)
{
	return bytes >= 0 && bytes <= SEGMENT_MAX_BYTES;
}

static int read_info(struct segment *segment)
{
	struct format_header header;
	int err = segment_copy_head(segment, 0, &header, sizeof(header));

	if (err)
		return err;
	if (header.magic != FORMAT_MAGIC || header.version == 0)
		return -EPROTO;
	if (header.version > FORMAT_VERSION_LIGHT)
		return -EPROTONOSUPPORT;
	if (header.pid <= 0 || header.ppid < 0 || !in_range(header.sample_bytes) ||
	    !in_range(header.min_size_bytes) || !in_range(header.giant_bytes))
		return -EPROTO;

	bool injected = header.flags & FORMAT_INJECTED;
	bool light =
		header.version == FORMAT_VERSION_LIGHT && (header.light.mean_bytes || !injected);

	if (light && header.light.mean_bytes <= 0)
		return -EPROTO;
	if (injected && !header.hooked_ns)
		return -ENOENT;

	segment->table_address = header.table_address;
	segment->table_version = header.table_version;
	segment->owner_address = header.owner_address;
	segment->info = (struct segment_info){
		.id = header.id,
		.pid = header.pid,
		.ppid = header.ppid,
		.logs_mappings = header.flags & FORMAT_MAPPINGS,
		.forked = header.flags & FORMAT_FORKED,
		.opened_ns = header.opened_ns,
		.inherited_bytes = segment_clamp(header.inherited_bytes, SEGMENT_MAX_BYTES),
		.sample_bytes = header.sample_bytes,
		.min_size_bytes = header.min_size_bytes,
		.giant_bytes = header.giant_bytes,
		.calls_tls_offset = header.calls_tls_offset,
		.next_malloc = header.next_malloc,
		.light = light,
		.injected = injected,
		.hooked_ns = header.hooked_ns,
		.preloaded = header.flags & FORMAT_PRELOADED,
		.bypassed = header.flags & FORMAT_BYPASSED,
		.unhooked = header.flags & FORMAT_UNHOOKED,
		.python_mimalloc = header.flags & FORMAT_PYTHON_MIMALLOC,
	};
	return 0;
}

static int finish_opening(struct segment *opened, int err, struct segment **segment)
{
	opened->script_frames = script_frames_new();
	if (!err)
		err = read_info(opened);
	if (err)
		segment_unref(opened);
	*segment = err ? NULL : opened;
	return err;
}

int segment_adopt(int fd, struct segment **segment)
{
	struct segment *opened = g_atomic_rc_box_new0(struct segment);
	/* Only a memfd has seals, and reading one never waits for a device or a server. */
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	bool sound = seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
		     status.st_size >= (off_t)sizeof(struct format_head);

	opened->fd = fd;
	opened->inode = sound ? status.st_ino : 0;
	return finish_opening(opened, sound ? 0 : -EPROTO, segment);
}

/* A descriptor outlives the target, but takes a privilege that reading its memory does not. */
static int open_mapping(struct target *target, const struct mapping *mapping,
			struct segment **segment)
{
	int fd = target_open_mapping(target, mapping);

	if (fd >= 0)
		return segment_adopt(fd, segment);

	struct segment *opened = g_atomic_rc_box_new0(struct segment);

	opened->fd = -1;
	opened->target = target_ref(target);
	opened->address = mapping->start;
	opened->inode = mapping->inode;
	return finish_opening(opened, 0, segment);
}

/*
 * Whether the target's owner word has another id, as after a fork or an exec. Only anonymous memory
 * is read, since reading a mapped file may wait for a server.
 */
static bool is_disowned(const struct segment *segment, const struct target *target, GArray *maps)
{
	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t id;

		if (segment->owner_address < mapping->start ||
		    segment->owner_address > mapping->end - sizeof(id) || mapping->inode)
			continue;

		int err = segment_copy_memory(target, segment->owner_address, &id, sizeof(id));

		/* Without the right to read it, the pid alone must tell. */
		return err ? err == -EPROTO : id != segment->info.id;
	}
	return true;
}

int segment_check_image(const struct segment *segment, const struct target *target)
{
	uint64_t id = 0;
	int err = segment_copy_memory(target, segment->owner_address, &id, sizeof(id));

	/* The word is 0 for a moment after the segment is sent. */
	return err == -EPROTO || (!err && id && id != segment->info.id) ? -ESTALE : err;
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

/* A child maps its parent's segment until its first call, and a vfork child until its exec. */
static bool is_own(const struct segment *segment, const struct target *target, GArray *maps)
{
	return !is_disowned(segment, target, maps) && segment->info.pid == innermost_pid(target);
}

bool segment_is_mapping(const struct mapping *mapping)
{
	return mapping->shared && strcmp(mapping->path, "/memfd:" FORMAT_NAME) == 0;
}

int segment_find(struct target *target, struct segment **segment)
{
	/* A process has one head, but two while it replaces its parent's. */
	enum { MAX_HEADS = 8 };
	g_autoptr(GArray) maps = NULL;
	int err = target_read_maps(target, &maps), result = -ENOENT;

	*segment = NULL;
	if (err)
		return err;
	for (guint i = 0, heads = 0; i < maps->len && heads < MAX_HEADS; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		uint64_t magic = 1;

		if (!segment_is_mapping(mapping) || mapping->offset != 0)
			continue;
		heads++;
		/* The shim writes the magic number last. */
		if (segment_copy_memory(target, mapping->start, &magic, sizeof(magic)) == -EPROTO ||
		    magic == 0)
			continue;
		err = open_mapping(target, mapping, segment);
		if (!err && is_own(*segment, target, maps))
			return 0;
		g_clear_pointer(segment, segment_unref);
		result = err ? err : result;
	}
	return result;
}

struct segment *segment_ref(struct segment *segment)
{
	return segment ? g_atomic_rc_box_acquire(segment) : NULL;
}

static void clear(void *box)
{
	struct segment *segment = box;

	if (segment->fd >= 0)
		close(segment->fd);
	target_unref(segment->target);
	script_frames_unref(segment->script_frames);
}

void segment_unref(struct segment *segment)
{
	if (segment)
		g_atomic_rc_box_release_full(segment, clear);
}

const struct segment_info *segment_info(const struct segment *segment)
{
	return &segment->info;
}

bool segment_is_abandoned(const struct segment *segment)
{
	struct format_header header;

	return segment->info.injected && segment_copy_header(segment, &header) == 0 &&
	       header.hooked_ns != segment->info.hooked_ns;
}
