#include "sources/census/blocks.h"

enum {
	PAGE = RESIDENCY_PAGE_BYTES,
	CANCEL_POLL_BLOCKS = 1 << 16,

	/* glibc's chunks. */
	SIZE_FIELD_BYTES = 8,
	HEADER_BYTES = 16,
	MIN_CHUNK_BYTES = 32,
	CHUNK_FLAGS = 7,
	CHUNK_MAPPED = 2,
	MMAP_THRESHOLD_BYTES = 128 * 1024,
	/* One header may disagree with the table because the block was just freed. */
	BRK_TRIES = 16,
};

/* No process can have an address, or hold bytes, beyond this. */
#define MOST_BYTES (INT64_C(1) << 56)

struct chunk_header {
	uint64_t previous_size, size;
};

struct walk {
	const struct job *job;
	struct terrain *terrain;
	struct holders *holders;
	struct block_totals totals;
	uint64_t seen;

	enum ground ground;
	uint64_t ground_end;
	int brk_misses; /* negative once a header has matched */

	struct range span;
	int64_t span_resident, span_footprints;
	bool span_is_resident; /* all of it */
	uint64_t counted;      /* the end of the last footprint */
};

static int64_t resident_in_span(struct walk *walk, uint64_t start, uint64_t end)
{
	if (start >= end)
		return 0;
	return walk->span_is_resident ? (int64_t)(end - start)
				      : residency_count(walk->terrain->residency, start, end);
}

static void close_span(struct walk *walk)
{
	/* A large block may be resident at one look and not at the next. */
	int64_t held = MAX(walk->span_resident, walk->span_footprints);

	holders_close_span(walk->holders, held, walk->span_footprints);
	walk->totals.footprint_bytes += walk->span_footprints;
	walk->totals.held_bytes += held;
	walk->span_footprints = 0;
}

/* Opens the span in which the rest of a footprint begins. Pages that it fills make one span. */
static void open_span(struct walk *walk, struct range rest)
{
	const struct jemalloc_extent *extent = &walk->terrain->extent;
	struct range span = { rest.start / PAGE * PAGE, rest.start / PAGE * PAGE + PAGE };

	close_span(walk);
	if (extent->state == JEMALLOC_ACTIVE && extent->start <= rest.start &&
	    rest.start < extent->end)
		span = (struct range){ MAX(extent->start, walk->span.end), extent->end };
	else if (span.start == rest.start && rest.end > span.end)
		span.end = rest.end / PAGE * PAGE;
	terrain_claim(walk->terrain, span);
	walk->span = span;
	walk->span_resident = residency_count(walk->terrain->residency, span.start, span.end);
	walk->span_is_resident = walk->span_resident == (int64_t)(span.end - span.start);
}

static uint64_t chunk_bytes_for(int64_t bytes)
{
	return MAX(MIN_CHUNK_BYTES, ((uint64_t)bytes + SIZE_FIELD_BYTES + 15) / 16 * 16);
}

static bool read_header(struct walk *walk, uint64_t address, struct chunk_header *header)
{
	return residency_read(walk->terrain->residency, address - HEADER_BYTES, header,
			      sizeof(*header));
}

/* tcmalloc, and others, also take their memory from [heap]. */
static void check_brk(struct walk *walk, const struct table_block *block)
{
	struct chunk_header header;

	if (block->address >= walk->terrain->brk.end || block->address < walk->terrain->brk.start ||
	    !read_header(walk, block->address, &header))
		return;
	if ((header.size & ~(uint64_t)CHUNK_FLAGS) - chunk_bytes_for(block->bytes) <=
	    MIN_CHUNK_BYTES)
		walk->brk_misses = -1;
	else
		walk->brk_misses++;
}

/* A block that glibc gave a mapping of its own. */
static bool place_mapped_chunk(struct walk *walk, const struct table_block *block,
			       struct range *footprint)
{
	struct chunk_header header;
	struct range chunk;

	if ((block->address % PAGE != HEADER_BYTES && block->bytes < MMAP_THRESHOLD_BYTES) ||
	    !read_header(walk, block->address, &header) ||
	    (header.size & CHUNK_FLAGS) != CHUNK_MAPPED || header.size > MOST_BYTES ||
	    header.previous_size > block->address - HEADER_BYTES)
		return false;
	chunk.start = block->address - HEADER_BYTES - header.previous_size;
	chunk.end = block->address - HEADER_BYTES + header.size - CHUNK_MAPPED;
	if (chunk.start % PAGE || chunk.end % PAGE || chunk.end < footprint->end)
		return false;
	*footprint = chunk;
	return true;
}

static void place_in_extent(const struct jemalloc_extent *extent, struct range *footprint)
{
	if (extent->state != JEMALLOC_ACTIVE)
		return;
	if (!extent->region_bytes)
		*footprint = (struct range){ extent->start, MAX(extent->end, footprint->end) };
	else
		footprint->end = MAX(footprint->end, footprint->start + extent->region_bytes);
}

/* Says whose a block is, and widens its bytes to its footprint. */
static enum owner place(struct walk *walk, const struct table_block *block, struct range *footprint)
{
	if (block->address >= walk->ground_end)
		walk->ground = terrain_locate(walk->terrain, block->address, &walk->ground_end);
	if (block->noted)
		return walk->ground == GROUND_MAPPED ? OWNER_OTHER : OWNER_UNTOLD;

	switch (walk->ground) {
	case GROUND_EXTENT:
		place_in_extent(&walk->terrain->extent, footprint);
		walk->totals.jemalloc_rounded_bytes +=
			MIN(footprint->end, walk->terrain->extent.end) - footprint->start;
		return OWNER_JEMALLOC;
	case GROUND_ARENA:
		if (walk->brk_misses >= 0 && walk->brk_misses < BRK_TRIES)
			check_brk(walk, block);
		footprint->start -= SIZE_FIELD_BYTES;
		footprint->end = footprint->start + chunk_bytes_for(block->bytes);
		return OWNER_GLIBC;
	case GROUND_MAPPED:
		return place_mapped_chunk(walk, block, footprint) ? OWNER_GLIBC : OWNER_OTHER;
	default:
		return OWNER_UNTOLD;
	}
}

/* Blocks overlap if one was noted inside another, or replaced during the walk; bytes count once. */
static bool count_block(void *context, const struct table_block *block)
{
	struct walk *walk = context;
	const struct range bytes = { block->address, block->address + block->bytes };
	size_t class = holders_class_of(block->bytes);
	struct range footprint = bytes;
	int64_t *requested = &walk->totals.requested_bytes[place(walk, block, &footprint)];

	*requested = MIN(*requested + block->bytes, MOST_BYTES);
	walk->holders->classes[class].blocks++;

	for (uint64_t at = MAX(footprint.start, walk->counted); at < footprint.end;) {
		uint64_t stop;
		int64_t live, resident;

		if (at >= walk->span.end)
			open_span(walk, (struct range){ at, footprint.end });
		stop = MIN(footprint.end, walk->span.end);
		live = resident_in_span(walk, MAX(at, bytes.start), MIN(stop, bytes.end));
		resident = resident_in_span(walk, at, stop);
		live = MIN(live, resident);

		walk->totals.live_bytes += live;
		walk->span_footprints += resident;
		holders_add(walk->holders, block, class, live, resident);
		walk->counted = at = stop;
	}
	return ++walk->seen % CANCEL_POLL_BLOCKS || !job_cancelled(walk->job);
}

int blocks_count(const struct target *target, const struct page *page, const struct job *job,
		 struct terrain *terrain, struct holders *holders, struct block_totals *totals)
{
	struct walk walk = { .job = job, .terrain = terrain, .holders = holders };
	int err = table_visit_blocks(page, target, count_block, &walk);

	close_span(&walk);
	*totals = walk.totals;
	totals->brk_is_foreign = walk.brk_misses > 1;
	return err;
}
