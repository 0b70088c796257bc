/*
 * publish: makes the process's segment, and maps more of its regions as they fill.
 *
 * The shim keeps no descriptor. Where it cannot have a memfd, the head is private memory that no
 * collector sees, and the regions have no room.
 */
#ifndef ACCOUNTD_PUBLISH_H
#define ACCOUNTD_PUBLISH_H

#include "base/libc.h"
#include "format.h"

enum { PUBLISH_MAX_ORDER = 30 };

/*
 * A window shows the first 2^order bytes of a region. A larger one is mapped beside the smaller,
 * which stays, as other threads may be using it.
 */
struct publish_region {
	size_t capacity_bytes;
	unsigned order; /* of the largest window; 0 for none */
	char *windows[PUBLISH_MAX_ORDER + 1];
};

extern INTERNAL struct publish_region publish_regions[FORMAT_REGIONS];

/* The header of this process's segment. It is also the start of a struct format_head. */
extern INTERNAL struct format_header *published;

/*
 * Puts a new segment in place of the one before, which in a child is its parent's. It calls fill()
 * when the segment can be written, and then sends it to the launcher. One thread only. False if
 * there is not even private memory for it.
 */
bool publish_open(void (*fill)(struct format_head *head));

/* Counts a message that the launcher did not get. The cause is errno, or FORMAT_HANDOFF_SHELL. */
void publish_lost_handoff(struct format_header *header, int cause);

/* Where these bytes of a region are, until the next fork; NULL if there is no room. */
void *publish_reach(enum format_region_id region, size_t offset, size_t bytes);

/* The same for bytes that were reached before; NULL if that was only in a parent's segment. */
HOT_INLINE void *publish_at(enum format_region_id id, size_t offset, size_t bytes)
{
	const struct publish_region *region = &publish_regions[id];
	unsigned order = load_acquire(&region->order);
	char *window = load_acquire(&region->windows[order]);

	return window && offset + bytes <= (size_t)1 << order ? window + offset : NULL;
}

/* Claims the next bytes of a region, and gives their offset. */
void *publish_append(enum format_region_id region, size_t bytes, size_t *offset);

/* Adds to a total of the segment. An atomic instruction costs more than the rest of a sample. */
HOT_INLINE int64_t add_shared(int64_t *total, int64_t amount)
{
	if (!*libc.single_threaded)
		return add_relaxed(total, amount);
	add_own(total, amount);
	return load_relaxed(total);
}

/* Copies a name into a field of the segment, cut to fit. NULL is empty. */
void publish_text(char *field, size_t field_bytes, const char *text);

#endif
