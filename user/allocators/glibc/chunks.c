/* Walks the chunks of a region. A chunk is free if the head of the next one says so. */
#include "allocators/glibc/space.h"

enum {
	WINDOW_BYTES = 64 * 1024,
	/* Among chunks this large, one read for each is cheaper than a copy of them all. */
	SPARSE_CHUNK_BYTES = 4096,
	CONVINCING_CHUNKS = 8,
};

struct chunk_walk {
	struct arena_space *space;
	struct arena_region *region;
	struct fastbins *fastbins;
	uint64_t limit; /* falls if the top chunk grows downwards meanwhile */
	uint64_t usual_chunk_bytes;

	uint64_t window_start;
	uint64_t window_bytes;
	uint64_t window[WINDOW_BYTES / 8];
};

static bool in_window(const struct chunk_walk *walk, uint64_t address)
{
	return address - walk->window_start < walk->window_bytes;
}

/* Reads as 0 what cannot be read, which no head is. */
static inline uint64_t word_at(struct chunk_walk *walk, uint64_t address)
{
	if (!in_window(walk, address)) {
		size_t bytes = walk->usual_chunk_bytes < SPARSE_CHUNK_BYTES ? WINDOW_BYTES : 16;

		walk->window_start = address;
		walk->window_bytes =
			memory_read_some(walk->space->memory, address, walk->window, bytes);
		if (walk->window_bytes < 8)
			return walk->window_bytes = 0;
	}
	return walk->window[(address - walk->window_start) / 8];
}

/* The same, for a look ahead that leaves the window where it is. */
static uint64_t word_ahead(struct chunk_walk *walk, uint64_t address)
{
	uint64_t word;

	if (in_window(walk, address))
		return word_at(walk, address);
	return memory_read(walk->space->memory, address, &word, sizeof(word)) ? word : 0;
}

static inline bool is_head(const struct chunk_walk *walk, uint64_t chunk, uint64_t head)
{
	uint64_t never = HEAD_MMAPPED | 8 | (walk->space->arena.is_main ? HEAD_THREAD_ARENA : 0);

	return !(head & never) && head_bytes(head) && head_bytes(head) <= walk->limit - chunk;
}

/* Whether so many chunks follow one another from here that it can hardly be chance. */
static bool starts_chain(struct chunk_walk *walk, uint64_t chunk)
{
	uint64_t head = word_at(walk, chunk + CHUNK_HEAD);

	for (int count = 0; count < CONVINCING_CHUNKS; count++) {
		uint64_t bytes = head_bytes(head), next_head;

		if (!is_head(walk, chunk, head))
			return false;
		chunk += bytes;
		if (chunk == walk->limit)
			break;
		next_head = word_ahead(walk, chunk + CHUNK_HEAD);
		if (count > 0 && bytes == CHUNK_FENCEPOST_BYTES)
			return head_bytes(next_head) == CHUNK_FENCEPOST_BYTES;

		/* A free chunk follows one in use, and repeats its size at its end. */
		if (!(next_head & HEAD_PREVIOUS_IN_USE) &&
		    (!(head & HEAD_PREVIOUS_IN_USE) ||
		     word_ahead(walk, chunk + CHUNK_PREVIOUS_SIZE) != bytes))
			return false;
		head = next_head;
	}
	return true;
}

static uint64_t find_chain(struct chunk_walk *walk, uint64_t at)
{
	walk->usual_chunk_bytes = 0;
	for (; at < walk->limit; at += CHUNK_ALIGNMENT) {
		if (!in_window(walk, at + CHUNK_HEAD))
			at = memory_next_resident(walk->space->memory, at, walk->limit);
		if (at < walk->limit && starts_chain(walk, at))
			return at;
	}
	return walk->limit;
}

/* What the top chunk has swallowed since the walk began is free. */
static bool follow_top(struct chunk_walk *walk, uint64_t chunk)
{
	struct arena_space *space = walk->space;
	struct arena now;

	if (!glibc_read_arena(space->memory, space->glibc, space->arena.address, &now) ||
	    now.top < walk->region->start || now.top >= walk->limit || now.top % CHUNK_ALIGNMENT)
		return false;
	arena_space_add_free(space, walk->region, MAX(now.top, chunk), walk->limit);
	walk->limit = MAX(now.top, chunk);
	return true;
}

static int64_t cached_bytes_at(struct chunk_walk *walk, uint64_t chunk, uint64_t bytes)
{
	uint64_t start = chunk + CHUNK_LINK, copy[MOST_TCACHE_CHUNK_BYTES / 8];
	struct memory *memory = walk->space->memory;

	if (in_window(walk, start) && in_window(walk, chunk + bytes + CHUNK_HEAD - 1))
		return tcache_bytes(memory, bytes, &walk->window[(start - walk->window_start) / 8]);
	return memory_read(memory, start, copy, bytes - CHUNK_HEAD)
		       ? tcache_bytes(memory, bytes, copy)
		       : 0;
}

/* Adds chunks until one does not lead to another, and returns that one, or else the limit. */
static uint64_t follow_chain(struct chunk_walk *walk, uint64_t chunk)
{
	uint64_t wanted_sizes = fastbins_wanted_sizes(walk->fastbins);
	uint64_t head = word_at(walk, chunk + CHUNK_HEAD);

	if (!is_head(walk, chunk, head))
		return chunk;
	while (chunk < walk->limit) {
		uint64_t bytes = head_bytes(head), next = chunk + bytes;
		bool wanted = bytes <= fastbin_chunk_bytes(ARENA_FASTBINS - 1) &&
			      wanted_sizes >> bytes / CHUNK_ALIGNMENT & 1;
		uint64_t link_word = wanted ? word_at(walk, chunk + CHUNK_LINK) : 0;
		int64_t cached_bytes =
			tcache_has_size(bytes) ? cached_bytes_at(walk, chunk, bytes) : 0;

		walk->usual_chunk_bytes =
			(walk->usual_chunk_bytes * 7 + MIN(bytes, WINDOW_BYTES)) / 8;
		/* A free chunk never touches the top or the closing fencepost. */
		head = next < walk->limit ? word_at(walk, next + CHUNK_HEAD) : HEAD_PREVIOUS_IN_USE;
		if (next < walk->limit && !is_head(walk, next, head))
			break;

		if (head & HEAD_PREVIOUS_IN_USE && walk->space->tally)
			block_tally_add(walk->space->tally, chunk + CHUNK_LINK, bytes);
		if (!(head & HEAD_PREVIOUS_IN_USE))
			arena_space_add_free(walk->space, walk->region, chunk, next);
		else if (wanted)
			fastbins_note(walk->fastbins, walk->region, chunk, bytes, link_word);
		else if (bytes >= LEDGER_LARGE_BLOCK_BYTES)
			address_ranges_add(walk->space->large_blocks, chunk + CHUNK_LINK, next);
		else
			walk->space->cached_bytes += cached_bytes;
		chunk = next;
	}
	return chunk;
}

void chunks_walk(struct arena_space *space, struct arena_region *region, struct fastbins *fastbins)
{
	struct chunk_walk *walk = g_new0(struct chunk_walk, 1);
	uint64_t chunk = region->first_chunk, stuck_at = 0;

	walk->space = space;
	walk->region = region;
	walk->fastbins = fastbins;
	walk->limit = region->limit;
	while (chunk < walk->limit && (chunk = follow_chain(walk, chunk)) < walk->limit) {
		bool at_fencepost;

		walk->window_bytes = 0;
		if (follow_top(walk, chunk) || chunk != stuck_at) {
			stuck_at = chunk;
			continue;
		}

		/* After a fencepost lies what the program took with sbrk(). glibc counts it as
		 * used. */
		at_fencepost =
			head_bytes(word_at(walk, chunk + CHUNK_HEAD)) == CHUNK_FENCEPOST_BYTES;
		chunk = find_chain(walk, chunk + CHUNK_ALIGNMENT);
		if (!at_fencepost || !space->arena.is_main)
			space->error_bytes += (int64_t)(chunk - stuck_at);
	}
	g_free(walk);
}
