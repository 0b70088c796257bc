/*
 * Follows an arena's fastbins. Each is a stack, so only its start, the trail, is busy; that is read
 * link by link from the target. The rest may be millions long, and a system call for each link
 * would take twenty times as long as the walk of the chunks. So that walk notes the links that it
 * passes, in one 32-bit slot for every 32 bytes of a region:
 *
 *   slot = (next chunk - this chunk) | (bin + 1)      the distance is 0 at the end of a bin
 *
 * A chunk at 0x1040 in bin 2 that leads to 0x1000 has the slot -0x40 | 3. Where a slot is empty, or
 * is of another bin, the link is read from the target.
 */
#include "allocators/glibc/space.h"

#include <string.h>

enum {
	TRAIL_CHUNKS = 2048,
	MAX_TOUCHED_SLOT_BYTES = 256 << 20,
	/* With more noted than this, a bin is worth many tries. */
	WEIGHTY_BYTES = 64 * 1024,
};

/* The start of a bin. */
struct trail {
	size_t count;
	uint64_t next; /* 0 if that was all */
	uint64_t chunks[TRAIL_CHUNKS];
};

struct fastbin {
	struct trail trail;
	int64_t noted_bytes;
	bool wanted; /* it was not empty at the start */
};

struct fastbins {
	struct arena_space *space;
	bool mangled;
	bool mangling_known;
	struct fastbin bins[ARENA_FASTBINS];
	size_t touched_slot_bytes; /* pages of slots cost nothing until they are written */
	uint64_t touched_page;	   /* the latest of them */
};

static unsigned bin_of(uint64_t chunk_bytes)
{
	return chunk_bytes / CHUNK_ALIGNMENT - 2;
}

static bool may_be_chunk(const struct arena_space *space, uint64_t address)
{
	return address % CHUNK_ALIGNMENT == 0 && !(address >> 48) &&
	       (space->by_bins || arena_space_region(space, address));
}

static bool read_link(const struct fastbins *fastbins, unsigned bin, uint64_t chunk, uint64_t *link)
{
	uint64_t words[2];

	if (!may_be_chunk(fastbins->space, chunk) ||
	    !memory_peek(fastbins->space->memory, chunk + CHUNK_HEAD, words, sizeof(words)))
		return false;
	*link = fastbin_link(chunk, words[1], fastbins->mangled);
	return head_bytes(words[0]) == fastbin_chunk_bytes(bin);
}

static void add_chunk(struct arena_space *space, unsigned bin, uint64_t chunk)
{
	struct arena_region *region = arena_space_region(space, chunk);

	if (space->tally)
		block_tally_discount(space->tally, fastbin_chunk_bytes(bin), 1);
	if (region)
		arena_space_add_free(space, region, chunk, chunk + fastbin_chunk_bytes(bin));
	else
		space->free_bytes += (int64_t)fastbin_chunk_bytes(bin);
}

static bool read_trail(const struct fastbins *fastbins, unsigned bin, struct trail *trail)
{
	const struct arena_space *space = fastbins->space;
	uint64_t head = space->arena.fastbins_address + bin * sizeof(trail->next);

	trail->count = 0;
	memory_end_peeks(space->memory);
	if (!memory_read(space->memory, head, &trail->next, sizeof(trail->next)))
		return false;
	for (; trail->next && trail->count < TRAIL_CHUNKS; trail->count++) {
		trail->chunks[trail->count] = trail->next;
		if (!read_link(fastbins, bin, trail->next, &trail->next) ||
		    trail->next == trail->chunks[trail->count / 2])
			return false;
	}
	return true;
}

/*
 * Reads until the bin proves long, or the same so many times in a row: a chunk that leaves as it is
 * read can pose as the last. False if neither happened; the trail is then the latest sound one.
 */
static bool settle_trail(struct fastbins *fastbins, unsigned bin, int tries, int agreements)
{
	struct trail *kept = &fastbins->bins[bin].trail, trail;
	int agreed = 0;

	kept->count = kept->next = 0;
	while (tries-- > 0 && agreed < agreements && !kept->next) {
		if (!read_trail(fastbins, bin, &trail)) {
			fastbins->mangled ^= !fastbins->mangling_known;
			agreed = 0;
			/* A break far down is no passing race, and costly to reach. */
			tries -= (int)trail.count / 16;
			continue;
		}
		fastbins->mangling_known |= trail.count > 0;
		if (trail.count != kept->count ||
		    (trail.count && trail.chunks[0] != kept->chunks[0]))
			agreed = 0;
		agreed++;
		memcpy(kept, &trail,
		       offsetof(struct trail, chunks) + trail.count * sizeof(trail.chunks[0]));
	}
	return agreed == agreements || kept->next;
}

struct fastbins *fastbins_start(struct arena_space *space)
{
	struct fastbins *fastbins = g_new0(struct fastbins, 1);

	fastbins->space = space;
	fastbins->mangled = true;
	for (unsigned bin = 0; bin < ARENA_FASTBINS; bin++) {
		if (!space->arena.fastbins[bin])
			continue;
		fastbins->bins[bin].wanted = true;
		settle_trail(fastbins, bin, fastbins->mangling_known ? 8 : 256, 1);
	}
	return fastbins;
}

uint64_t fastbins_wanted_sizes(const struct fastbins *fastbins)
{
	uint64_t sizes = 0;

	for (unsigned bin = 0; bin < ARENA_FASTBINS; bin++) {
		if (fastbins->bins[bin].wanted)
			sizes |= 1ULL << fastbin_chunk_bytes(bin) / CHUNK_ALIGNMENT;
	}
	return sizes;
}

static int32_t *slot_of(const struct arena_region *region, uint64_t chunk)
{
	return &region->links[(chunk - region->start) / MIN_CHUNK_BYTES];
}

void fastbins_note(struct fastbins *fastbins, struct arena_region *region, uint64_t chunk,
		   uint64_t chunk_bytes, uint64_t link_word)
{
	struct fastbin *bin = &fastbins->bins[bin_of(chunk_bytes)];
	uint64_t next = fastbin_link(chunk, link_word, fastbins->mangled), page;
	int64_t distance = next ? (int64_t)(next - chunk) : 0;

	if (next && !may_be_chunk(fastbins->space, next))
		return;
	bin->noted_bytes += (int64_t)chunk_bytes;
	if (!bin->trail.next || next == chunk || distance != (int32_t)distance ||
	    fastbins->touched_slot_bytes >= MAX_TOUCHED_SLOT_BYTES)
		return;
	if (!region->links)
		region->links =
			g_try_new0(int32_t, (region->end - region->start) / MIN_CHUNK_BYTES + 1);
	if (!region->links)
		return;
	*slot_of(region, chunk) = (int32_t)distance | (int32_t)(bin_of(chunk_bytes) + 1);
	page = page_floor((uintptr_t)slot_of(region, chunk));
	fastbins->touched_slot_bytes += page == fastbins->touched_page ? 0 : page_size();
	fastbins->touched_page = page;
}

static bool find_link(const struct fastbins *fastbins, unsigned bin, uint64_t chunk, uint64_t *link)
{
	const struct arena_region *region = arena_space_region(fastbins->space, chunk);
	int32_t slot = region && region->links ? *slot_of(region, chunk) : 0;
	int32_t distance = slot & -CHUNK_ALIGNMENT;

	if (slot - distance != (int32_t)bin + 1)
		return read_link(fastbins, bin, chunk, link);
	*link = distance ? chunk + distance : 0;
	return true;
}

/* False if the bin breaks or loops. */
static bool follow_rest(struct fastbins *fastbins, unsigned index)
{
	uint64_t chunk = fastbins->bins[index].trail.next, next, landmark = 0;

	for (uint64_t count = 1; chunk; chunk = next, count++) {
		if (chunk == landmark || !find_link(fastbins, index, chunk, &next))
			return false;
		add_chunk(fastbins->space, index, chunk);
		/* Brent's test for a loop: the landmark moves at each power of two. */
		if (!(count & (count - 1)))
			landmark = chunk;
	}
	return true;
}

/* Whether the bin is long, and has not been used down to the end of its trail. */
static bool trail_holds(const struct fastbins *fastbins, unsigned index)
{
	const struct trail *trail = &fastbins->bins[index].trail;
	uint64_t next;

	memory_end_peeks(fastbins->space->memory);
	return trail->next && read_link(fastbins, index, trail->chunks[trail->count - 1], &next) &&
	       next == trail->next;
}

/* False if what it added may be far from the truth. */
static bool add_bin(struct fastbins *fastbins, unsigned index)
{
	const struct fastbin *bin = &fastbins->bins[index];
	bool was_long = bin->trail.next, weighty = bin->noted_bytes > WEIGHTY_BYTES;
	bool settled = trail_holds(fastbins, index) ||
		       settle_trail(fastbins, index, weighty ? 1024 : 8, weighty ? 16 : 2);

	for (size_t i = 0; i < bin->trail.count; i++)
		add_chunk(fastbins->space, index, bin->trail.chunks[i]);
	if (bin->trail.next)
		return follow_rest(fastbins, index);
	/* If a long bin was consolidated meanwhile, the walk took its chunks for used ones. */
	return settled && !was_long;
}

void fastbins_finish(struct fastbins *fastbins)
{
	struct arena_space *space = fastbins->space;

	for (unsigned i = 0; i < ARENA_FASTBINS; i++) {
		struct fastbin *bin = &fastbins->bins[i];

		/* If the bin cannot be followed, every chunk that could be in it may be free. */
		if (bin->wanted && !add_bin(fastbins, i))
			space->error_bytes += !space->by_bins ? bin->noted_bytes
							      : (int64_t)space->arena.system_bytes;
	}
	g_free(fastbins);
}
