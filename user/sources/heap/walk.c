#include "sources/heap/walk.h"

#include <errno.h>

#include "allocators/unread.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "runtimes/runtimes.h"
#include "shm/side_table.h"

/* A figure is flagged when its error is a larger share of it than the first, and withheld past the
 * second. */
#define FLAGGED_ERROR 0.03
#define WITHHELD_ERROR 0.25

enum { NEGLIGIBLE_BYTES = 64 * 1024 };

struct heap_walk {
	struct ledger_builder *builder;
	GArray *heaps;
	const struct backend *backend; /* that is being walked */
	bool unplaced;
	int64_t used_bytes;
	int64_t largest_bytes; /* resident, of any one heap */

	/* When the last heap was done. */
	double cpu_s;
	int64_t resident_bytes;
};

static int64_t heap_resident_bytes(const struct ledger *ledger)
{
	return ledger->live_bytes + ledger->slack_bytes + ledger->retained_bytes;
}

static void set_figure(const struct memory *memory, const struct heap_usage *usage,
		       struct heap *heap)
{
	double error = usage->error_bytes <= NEGLIGIBLE_BYTES
			       ? 0
			       : (double)usage->error_bytes / (double)MAX(usage->used_bytes, 1);

	if (usage->failure)
		g_strlcpy(heap->reason, usage->failure, sizeof(heap->reason));
	else if (!memory_could_hold(memory, usage->used_bytes))
		g_strlcpy(heap->reason, "it claims more memory than the process has",
			  sizeof(heap->reason));
	else if (error <= WITHHELD_ERROR) {
		heap->allocator_bytes = usage->used_bytes;
		heap->error_bytes = usage->error_bytes;
	}
	if (!heap->reason[0] && error > FLAGGED_ERROR)
		g_snprintf(heap->reason, sizeof(heap->reason),
			   "%s of it changed as it was read, or is in swap or damaged",
			   units_bytes(usage->error_bytes).text);
	if (!heap->reason[0] && usage->opaque_reason)
		g_strlcpy(heap->reason, usage->opaque_reason, sizeof(heap->reason));
}

static void add_heap(void *context, const struct heap_usage *usage)
{
	struct heap_walk *walk = context;
	int64_t resident = heap_resident_bytes(walk->builder->ledger) - walk->resident_bytes;
	double cpu_s = clock_thread_cpu_s();
	struct heap heap = { .time_s = clock_now_s(),
			     .took_s = cpu_s - walk->cpu_s,
			     .allocator_bytes = FIGURE_ABSENT,
			     .error_bytes = FIGURE_ABSENT };

	/* An allocator may set itself up even where another one serves every call. */
	if (!usage->failure && !usage->used_bytes && !usage->error_bytes && !resident)
		return;
	walk->cpu_s = cpu_s;
	walk->resident_bytes += resident;
	g_strlcpy(heap.name, walk->backend->name, sizeof(heap.name));
	text_copy(heap.path, sizeof(heap.path), usage->path, -1);
	set_figure(walk->builder->memory, usage, &heap);
	g_array_append_val(walk->heaps, heap);

	walk->builder->heap_is_opaque |= usage->opaque_reason != NULL;
	walk->unplaced |= usage->unplaced || !figure_known(heap.allocator_bytes);
	walk->used_bytes += figure_or_zero(heap.allocator_bytes);
	if (resident >= walk->largest_bytes) {
		walk->largest_bytes = resident;
		walk->builder->ledger->allocator = walk->backend->name;
	}
}

bool heap_walk_memory(struct ledger_builder *builder, GArray *heaps)
{
	struct heap_walk walk = { builder, heaps, .cpu_s = clock_thread_cpu_s() };

	for (size_t i = 0; i < BACKEND_COUNT; i++) {
		walk.backend = backends[i];
		if (walk.backend->walk)
			walk.backend->walk(builder, add_heap, &walk);
	}
	builder->ledger->untouched_bytes = MAX(walk.used_bytes - builder->ledger->live_bytes, 0);
	return heaps->len && !walk.unplaced;
}

/* False if much of the heap went back to the kernel during the walk, or was counted twice. */
static bool fits_rollup(const struct ledger *ledger, const struct rollup *rollup)
{
	return (double)heap_resident_bytes(ledger) * (1 - FLAGGED_ERROR) <=
	       (double)(rollup->anonymous_bytes + NEGLIGIBLE_BYTES);
}

static void read_contents(const struct ledger_builder *builder, const struct target *target,
			  const GArray *heaps, struct heap_contents *contents)
{
	double start_s = clock_thread_cpu_s();
	bool is_whole = figure_known(heap_total_bytes(heaps));

	contents->list =
		runtimes_read_contents(builder->memory, target, is_whole ? builder->tally : NULL);
	contents->time_s = clock_now_s();
	contents->cpu_s = clock_thread_cpu_s() - start_s;
}

int heap_walk(struct target *target, const struct segment *segment, const struct job *job,
	      const struct backend *unread, GArray *heaps, struct ledger **ledger,
	      struct heap_contents *contents)
{
	struct ledger_builder builder;
	struct ledger *built = NULL;
	struct memory *memory;
	struct rollup rollup = { 0 };
	int err = memory_open(target, job, &memory);

	if (!err) {
		ledger_builder_init(&builder, memory, "heap");
		builder.is_for_totals = !ledger;
		builder.tally = contents ? block_tally_new() : NULL;
		if (ledger || contents)
			runtimes_add_regions(&builder, target);
		if (unread && ledger)
			unread_add_region(&builder, unread, address_ranges_new());
		if (heap_walk_memory(&builder, heaps) && ledger && !rollup_read(target, &rollup) &&
		    fits_rollup(builder.ledger, &rollup) &&
		    !(segment &&
		      table_visit_own(segment, target, ledger_builder_note_own, &builder)))
			built = ledger_builder_finish(&builder, &rollup);
		if (contents)
			read_contents(&builder, target, heaps, contents);
		err = memory_check(memory);
		block_tally_free(builder.tally);
		rollup_clear(&rollup);
		ledger_builder_clear(&builder);
		memory_close(memory);
	}
	if (ledger)
		*ledger = err ? NULL : g_steal_pointer(&built);
	ledger_free(built);
	/* A process that is ending fails with several different errors. */
	return err && !target_alive(target) ? -ESRCH : err;
}

figure heap_total_bytes(const GArray *heaps)
{
	figure total = heaps->len ? 0 : FIGURE_ABSENT;

	for (size_t i = 0; i < heaps->len; i++) {
		figure bytes = g_array_index(heaps, struct heap, i).allocator_bytes;

		if (!figure_known(bytes) || __builtin_add_overflow(total, bytes, &total))
			return FIGURE_ABSENT;
	}
	return total;
}
