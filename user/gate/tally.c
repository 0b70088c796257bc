#include "gate/tally.h"

#include <math.h>

#include "gate/suppressions.h"
#include "shm/mappings.h"

static void hold(struct profile *held, struct profile_stack stack)
{
	g_array_append_val(held->stacks, stack);
}

static int by_blocks(const void *left, const void *right)
{
	const struct tally_holder *a = left, *b = right;

	return (a->stack.live_blocks < b->stack.live_blocks) -
	       (a->stack.live_blocks > b->stack.live_blocks);
}

/* Takes over the profile. */
static void list_holders(struct tally *tally, struct profile *held,
			 const struct inventory *inventory)
{
	profile_finish(held);
	tally->holders = g_array_new(FALSE, FALSE, sizeof(struct tally_holder));
	for (unsigned i = 0; i < held->stacks->len; i++) {
		struct tally_holder holder = { *profile_at(held, i), SUPPRESSION_NONE };

		holder.rule = inventory_match(inventory, holder.stack.id);
		tally->count += llround(holder.stack.live_blocks);
		g_array_append_val(tally->holders, holder);
	}
	g_array_sort(tally->holders, by_blocks);
	profile_free(held);
}

/* A collected heap, or an allocator that is left out, maps memory for what may be no leak. */
static bool maps_own_heap(const struct process *process)
{
	g_autoptr(GArray) modules = segment_list_modules(process->segment);
	bool found = process->runtime.name[0] && !g_str_equal(process->runtime.name, "cpython");

	/* A short run ends before its runtime is looked for. */
	for (unsigned i = 0; i < modules->len; i++) {
		const char *path = g_array_index(modules, struct loaded_module, i).path;

		found |= strstr(path, "/libjvm.so") || strstr(path, "/libnode.so") ||
			 g_str_has_suffix(path, "/node");
	}
	for (unsigned i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		found |= warning->effect == WARNING_BALANCE_PARTIAL;
	}
	return found;
}

/* The ring ends with the process, so whatever it shows mapped and not unmapped was still there. */
static void take_mappings(struct tally *tally, const struct inventory *inventory,
			  const struct process *process)
{
	struct segment_totals totals;

	if (segment_read_totals(inventory->segment, &totals) < 0 || !totals.mapped_bytes ||
	    maps_own_heap(process))
		return;

	struct mapping_table *table = mapping_table_new();
	struct mapping_cursor cursor = { 0 };
	struct profile *held = profile_new();

	tally->bytes = totals.mapped_bytes;
	tally->is_partial =
		segment_read_mappings(inventory->segment, &cursor, table) || cursor.lost;

	g_autoptr(GArray) ranges = mapping_table_list(table);

	for (unsigned i = 0; i < ranges->len; i++) {
		const struct mapped_range *range = &g_array_index(ranges, struct mapped_range, i);
		int64_t bytes = (int64_t)(range->end - range->start);

		if (bytes)
			hold(held, (struct profile_stack){ .id = range->stack_id,
							   .kind = SITE_MMAP,
							   .live_bytes = bytes,
							   .live_blocks = 1 });
	}
	list_holders(tally, held, inventory);
	mapping_table_free(table);
}

static bool hold_if_empty(void *held, const struct segment_sample *sample)
{
	if (!sample->bytes)
		hold(held, (struct profile_stack){ .id = sample->stack_id,
						   .kind = SITE_SAMPLED,
						   .live_blocks = 1 });
	return true;
}

static void take_empty_blocks(struct tally *tally, const struct inventory *inventory)
{
	struct profile *held = profile_new();

	segment_visit_samples(inventory->segment, hold_if_empty, held);
	list_holders(tally, held, inventory);
	for (unsigned i = 0; i < tally->holders->len; i++) {
		const struct tally_holder *holder =
			&g_array_index(tally->holders, struct tally_holder, i);

		if (holder->rule == SUPPRESSION_NONE)
			tally->bytes +=
				llround(holder->stack.live_blocks) * TALLY_EMPTY_BLOCK_BYTES;
	}
}

void tally_take(struct tally tallies[TALLY_KINDS], const struct inventory *inventory,
		const struct process *process)
{
	take_mappings(&tallies[TALLY_MAPPINGS], inventory, process);
	take_empty_blocks(&tallies[TALLY_EMPTY_BLOCKS], inventory);
}

void tally_clear(struct tally tallies[TALLY_KINDS])
{
	for (size_t i = 0; i < TALLY_KINDS; i++)
		g_clear_pointer(&tallies[i].holders, g_array_unref);
}
