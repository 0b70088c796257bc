#include "shm/mappings.h"

#include "base/clock.h"
#include "shm/access.h"
#include "target/memory.h"

static int copy_ring(const struct segment *segment, void *buffer, size_t bytes)
{
	return segment_copy_head(segment, sizeof(struct format_head), buffer, bytes);
}

static void skip_to(struct mapping_cursor *cursor, uint64_t next, struct mapping_table *table)
{
	cursor->lost += next - cursor->next;
	cursor->next = next;
	if (!cursor->has_read)
		cursor->before = cursor->lost;
	else
		mapping_table_note_gap(table, 1 - (double)(cursor->lost - cursor->before) /
							      (double)(next - cursor->before));
}

int segment_read_mappings(const struct segment *segment, struct mapping_cursor *cursor,
			  struct mapping_table *table)
{
	uint64_t count, count_after;
	int err = copy_ring(segment, &count, sizeof(count));

	if (err || count <= cursor->next) {
		cursor->has_read |= !err;
		return err;
	}

	g_autofree struct format_mappings *ring = g_new(struct format_mappings, 1);

	if ((err = copy_ring(segment, ring, sizeof(*ring))) ||
	    (err = copy_ring(segment, &count_after, sizeof(count_after))))
		return err;
	/* An entry that was claimed again by the end of the copy may be torn. */
	count_after = MAX(count_after, count);
	if (count_after - cursor->next > FORMAT_MAPPING_CALLS)
		skip_to(cursor, count_after - FORMAT_MAPPING_CALLS, table);
	cursor->has_read = true;
	for (; cursor->next < count; cursor->next++) {
		const struct format_mapping_call *call =
			&ring->calls[cursor->next % FORMAT_MAPPING_CALLS];

		/* Its thread is still writing it. */
		if (call->number != (uint32_t)(cursor->next + 1))
			break;
		mapping_table_apply(
			table,
			(struct mapping_call){
				call->stack_id, call->address, page_ceiling(call->bytes),
				clock_from_monotonic_ns(MIN(call->time_ns, SEGMENT_MAX_COUNT)) });
	}
	return 0;
}
