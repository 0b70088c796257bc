/*
 * access: how the files of this folder get at a segment's bytes.
 *
 * Nothing is mapped: bytes are copied out and checked afterwards, so a segment can neither change
 * under a check nor fault, and its holes cost no memory.
 */
#ifndef ACCOUNTD_SHM_ACCESS_H
#define ACCOUNTD_SHM_ACCESS_H

#include "shim/format.h"
#include "shm/segment.h"

/* No count in a sane segment comes near this, and no sum of such counts overflows. */
#define SEGMENT_MAX_COUNT (INT64_C(1) << 62)
#define SEGMENT_MAX_BYTES (INT64_C(1) << 56)

struct segment {
	int fd;		       /* or -1, and then it is read through the target */
	struct target *target; /* or NULL */
	uint64_t address;      /* of the head, in the target */
	uint64_t inode;
	uint64_t table_address;
	uint32_t table_version;
	uint64_t owner_address;
	struct segment_info info;
	struct script_frames *script_frames;
};

/* Reads a part of the struct format_head. */
int segment_copy_head(const struct segment *segment, size_t offset, void *buffer, size_t bytes);

/* Fails if the header is no longer that of the segment that was opened. */
int segment_copy_header(const struct segment *segment, struct format_header *header);

/* Gives a region, with used_bytes cut to what can be read; -EPROTO if that is over max_bytes. */
int segment_find_region(const struct segment *segment, const struct format_header *header,
			enum format_region_id id, uint64_t max_bytes, struct format_region *region);
int segment_copy_region(const struct segment *segment, const struct format_region *region,
			uint64_t offset, void *buffer, size_t bytes);

/* Reads exactly these bytes of a target's memory; -EPROTO if they are not all there. */
int segment_copy_memory(const struct target *target, uint64_t address, void *buffer, size_t bytes);

bool segment_is_mapping(const struct mapping *mapping);

static inline int64_t segment_clamp(int64_t value, int64_t most)
{
	return CLAMP(value, 0, most);
}

#endif
