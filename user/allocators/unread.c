#include "allocators/unread.h"

#include "runtimes/runtimes.h"
#include "shm/side_table.h"

static const struct backend *unread_in_use(const struct process *process, enum allocator_use use)
{
	for (size_t i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (allocator->use == use && !backend_can_walk(allocator->name))
			return backend_named(allocator->name);
	}
	return NULL;
}

const struct backend *unread_backend(const struct process *process)
{
	const struct backend *serving = unread_in_use(process, ALLOCATOR_SERVING);

	return serving ? serving : unread_in_use(process, ALLOCATOR_USE_UNKNOWN);
}

void unread_name_ledger(struct process *process)
{
	const struct backend *serving = unread_in_use(process, ALLOCATOR_SERVING);
	struct ledger *ledger = process->ledger;

	if (!ledger || figure_known(ledger->retained_bytes))
		return;
	if (serving)
		ledger->allocator = serving->name;
	/* An allocator that can be walked is not found while its roots are in swap. */
	for (size_t i = 0; ledger->swapped_bytes > 0 && i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (allocator->use == ALLOCATOR_SERVING &&
		    backend_named(ledger->allocator) == &backend_other)
			ledger->allocator = backend_named(allocator->name)->name;
	}
}

static bool looks_like(const struct backend *backend, const struct mapping *mapping)
{
	for (size_t i = 0; i < BACKEND_COUNT; i++) {
		if ((backend == backends[i] || backend == &backend_other) &&
		    backends[i]->seems_to_own && backends[i]->seems_to_own(mapping))
			return true;
	}
	return false;
}

void unread_add_region(struct ledger_builder *builder, const struct backend *backend,
		       GArray *ranges)
{
	const GArray *maps = memory_maps(builder->memory);

	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping_is_anonymous(mapping) && looks_like(backend, mapping))
			address_ranges_add(ranges, mapping->start, mapping->end);
	}
	ledger_builder_add_region(
		builder, ledger_region_new(LEDGER_ALLOCATOR_HEAP, LEDGER_ALLOCATOR), ranges);
}

/* An allocator whose blocks cannot be counted may still show which addresses are its own. */
static GArray *find_heap_ranges(struct ledger_builder *builder)
{
	GArray *ranges = address_ranges_new();
	uint64_t most_bytes = 0;

	builder->ledger->allocator = backend_other.name;
	for (size_t i = 0; i < BACKEND_COUNT && backends[i]->walk; i++) {
		struct region_cursor cursor = { .memory = builder->memory };
		uint64_t bytes = 0;

		backends[i]->open_regions(&cursor);
		while (backends[i]->next_region(&cursor)) {
			address_ranges_add(ranges, cursor.region.start, cursor.region.end);
			bytes += cursor.region.end - cursor.region.start;
		}
		backends[i]->close_regions(&cursor);
		if (bytes > most_bytes) {
			most_bytes = bytes;
			builder->ledger->allocator = backends[i]->name;
		}
	}
	return ranges;
}

struct ledger *unread_make_ledger(struct target *target, const struct segment *segment,
				  const struct job *job)
{
	struct rollup rollup = { 0 };
	struct ledger_builder builder;
	struct ledger *ledger = NULL;
	struct memory *memory;

	if (memory_open(target, job, &memory))
		return NULL;
	/* Yama can refuse a process's memory to a user who may still see its mappings. */
	if (target_read(target, 0, NULL, 0) < 0)
		memory_forbid_reads(memory);
	ledger_builder_init(&builder, memory, "maps");
	if (segment)
		table_visit_own(segment, target, ledger_builder_note_own, &builder);
	runtimes_add_regions(&builder, target);
	unread_add_region(&builder, &backend_other, find_heap_ranges(&builder));
	if (!rollup_read(target, &rollup)) {
		ledger = ledger_builder_finish(&builder, &rollup);
		ledger_fold_heap(ledger);
		if (ledger->swapped_bytes && !ledger_find_region(ledger, LEDGER_ALLOCATOR_HEAP))
			ledger->heap_swapped_bytes = FIGURE_ABSENT;
	}
	if (memory_check(memory))
		g_clear_pointer(&ledger, ledger_free);
	rollup_clear(&rollup);
	ledger_builder_clear(&builder);
	memory_close(memory);
	return ledger;
}
