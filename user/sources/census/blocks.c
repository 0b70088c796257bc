#include "sources/census/blocks.h"

enum { CANCEL_POLL_BLOCKS = 1024 };

/* No process can have an address, or hold bytes, beyond this. */
#define MOST_BYTES (INT64_C(1) << 56)

/*
 * The fast path. Blocks of about the same size as the one before them, in a span that is all
 * resident, take the same room as it did, and so need only be added up.
 */
struct block_run {
	struct table_block like;
	uint64_t stride;       /* the size of a footprint */
	uint64_t header_bytes; /* of that, before the block */
	uint64_t next_address; /* the lowest that does not overlap */
	uint64_t last_address; /* the highest that fits the span; 0 if there is no run */
	int64_t blocks, bytes;
};

struct block_pass {
	const struct job *job;
	struct address_map *map;
	struct memory *memory;
	struct ledger *ledger;
	struct holders *holders;
	struct block_run run;
	uint64_t seen;
	int64_t requested_bytes, foreign_bytes;
	const struct mapping *foreign_mapping; /* of the latest block that has no owner */

	struct heap_owner *owner; /* of the region that holds the latest block, or NULL */
	uint64_t owner_end;	  /* where that stops being so */

	struct address_range span;
	int64_t span_resident, span_footprints;
	bool span_is_resident; /* all of it */
	uint64_t counted;      /* the end of the last footprint */
};

/* A forged side table can hold any sizes. */
static void add_capped(int64_t *total, int64_t bytes)
{
	*total = MIN(*total + bytes, MOST_BYTES);
}

static int64_t resident_in_span(struct block_pass *pass, uint64_t start, uint64_t end)
{
	if (pass->span_is_resident && start < end)
		return (int64_t)(end - start);
	return memory_resident_bytes(pass->memory, start, end);
}

static void close_span(struct block_pass *pass)
{
	/* A large block may be resident at one look and not at the next. */
	int64_t held = MAX(pass->span_resident, pass->span_footprints);

	holders_close_span(pass->holders, held, pass->span_footprints);
	region_add_free(pass->ledger, REGION_ACTIVE, held - pass->span_footprints);
	pass->span_footprints = 0;
}

/* Opens the span in which the rest of a footprint begins. Pages that it fills make one span. */
static void open_span(struct block_pass *pass, struct address_range rest)
{
	const struct heap_region *region = pass->owner ? &pass->owner->cursor.region : NULL;
	struct address_range span = { page_floor(rest.start),
				      page_floor(rest.start) + page_size() };

	close_span(pass);
	if (region && region->kind == REGION_ACTIVE && region->start <= rest.start &&
	    rest.start < region->end)
		span = (struct address_range){ MAX(region->start, pass->span.end), region->end };
	else if (span.start == rest.start && rest.end > span.end)
		span.end = page_floor(rest.end);
	pass->span = span;
	pass->span_resident = address_map_claim(pass->map, span);
	pass->span_is_resident = pass->span_resident == (int64_t)(span.end - span.start);
}

/* A block in a mapping made since the census began is taken for no allocator's. */
static void add_foreign(struct block_pass *pass, const struct table_block *block)
{
	const struct mapping *mapping = memory_next_mapping(pass->memory, block->address);

	if (!mapping || mapping->start > block->address || !mapping_is_private(mapping))
		return;
	add_capped(&pass->foreign_bytes, block->bytes);
	if (mapping != pass->foreign_mapping && mapping_is_anonymous(mapping))
		address_ranges_add(pass->map->foreign, mapping->start, mapping->end);
	pass->foreign_mapping = mapping;
}

/* Finds the block's allocator, which widens its bytes to its footprint. */
static enum block_fit place(struct block_pass *pass, const struct table_block *block,
			    struct address_range *footprint)
{
	if (block->address >= pass->owner_end)
		pass->owner = address_map_locate(pass->map, block->address, &pass->owner_end);

	for (size_t i = 0; !block->noted && i < pass->map->owner_count; i++) {
		struct heap_owner *owner = &pass->map->owners[i];
		enum block_fit fit = BLOCK_FOREIGN;

		if (!pass->owner || pass->owner == owner)
			fit = owner->backend->place_block(&owner->cursor, pass->owner, footprint);
		if (fit == BLOCK_FOREIGN)
			continue;
		add_capped(&owner->requested_bytes, block->bytes);
		add_capped(&owner->rounded_bytes,
			   MIN(footprint->end, pass->owner_end) - footprint->start);
		return fit;
	}
	if (!pass->owner)
		add_foreign(pass, block);
	return BLOCK_FOREIGN;
}

static void add_resident(struct block_pass *pass, const struct table_block *block, size_t class,
			 int64_t live, int64_t footprint)
{
	pass->ledger->live_bytes += live;
	pass->ledger->rounding_bytes += footprint - live;
	pass->ledger->slack_bytes += footprint - live;
	pass->span_footprints += footprint;
	holders_add(pass->holders, block, class, live, footprint);
}

static void end_run(struct block_pass *pass)
{
	struct block_run *run = &pass->run;
	size_t class = holders_class_of(run->like.bytes);
	int64_t footprints = run->blocks * (int64_t)run->stride;

	run->last_address = 0;
	if (!run->blocks)
		return;
	add_capped(&pass->requested_bytes, run->bytes);
	add_capped(&pass->owner->requested_bytes, run->bytes);
	add_capped(&pass->owner->rounded_bytes, footprints);
	pass->holders->classes[class].blocks += run->blocks;
	add_resident(pass, &run->like, class, run->bytes, footprints);
	pass->counted = run->next_address - run->header_bytes;
	run->blocks = 0;
}

/* Blocks overlap if one was noted inside another, or replaced during the pass; bytes count once. */
__attribute__((noinline)) static bool count_block(struct block_pass *pass,
						  const struct table_block *block)
{
	const struct address_range bytes = { block->address, block->address + block->bytes };
	size_t class = holders_class_of(block->bytes);
	struct address_range footprint = bytes;
	enum block_fit fit;

	end_run(pass);
	fit = place(pass, block, &footprint);
	add_capped(&pass->requested_bytes, block->bytes);
	pass->holders->classes[class].blocks++;
	if (block->bytes >= LEDGER_LARGE_BLOCK_BYTES)
		ledger_builder_note_block(pass->map->builder, bytes.start, bytes.end);
	for (uint64_t at = MAX(footprint.start, pass->counted); at < footprint.end;) {
		uint64_t stop;
		int64_t live, resident;

		if (at >= pass->span.end)
			open_span(pass, (struct address_range){ at, footprint.end });
		stop = MIN(footprint.end, pass->span.end);
		live = resident_in_span(pass, MAX(at, bytes.start), MIN(stop, bytes.end));
		resident = resident_in_span(pass, at, stop);
		add_resident(pass, block, class, MIN(live, resident), resident);
		pass->counted = at = stop;
	}
	if (fit == BLOCK_REPEATING && pass->span_is_resident && pass->counted == footprint.end)
		pass->run = (struct block_run){
			.like = { .bytes = block->bytes },
			.stride = footprint.end - footprint.start,
			.header_bytes = bytes.start - footprint.start,
			.next_address = bytes.start + footprint.end - footprint.start,
			.last_address = MIN(pass->span.end, pass->owner_end) -
					(footprint.end - bytes.start),
		};
	return ++pass->seen % CANCEL_POLL_BLOCKS || !job_cancelled(pass->job);
}

/* Sizes that round up to the same multiple of 8 have the same class and footprint. */
static bool visit_block(void *context, const struct table_block *block)
{
	struct block_pass *pass = context;
	struct block_run *run = &pass->run;

	if (block->address > run->last_address || block->address < run->next_address ||
	    (block->bytes + 7) >> 3 != (run->like.bytes + 7) >> 3 || block->sampled || block->noted)
		return count_block(pass, block);
	run->blocks++;
	run->bytes += block->bytes;
	run->next_address = block->address + run->stride;
	return true;
}

int blocks_count(const struct target *target, const struct segment *segment, const struct job *job,
		 struct address_map *map, struct holders *holders, int64_t *foreign_bytes)
{
	struct ledger *ledger = map->builder->ledger;
	struct block_pass pass = { job, map, map->builder->memory, ledger, .holders = holders };
	int err;

	ledger->rounding_bytes = 0;
	err = table_visit_blocks(segment, target, job, visit_block, &pass);
	end_run(&pass);
	close_span(&pass);
	ledger->untouched_bytes = MAX(0, pass.requested_bytes - ledger->live_bytes);
	*foreign_bytes = pass.foreign_bytes;
	return err;
}
