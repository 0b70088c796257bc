/*
 * Follows an arena's fastbins. Each is a stack, so only its start is busy. That part is read link
 * by link from the target; the rest, which may be millions long, from notes that the walk of the
 * chunks takes on its way.
 */
#include "allocators/glibc/space.h"

#include <string.h>

#include "allocators/glibc/link_index.h"

enum {
	TRAIL_CHUNKS = 2048,
	MAX_NOTES_BYTES = 128 << 20,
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
	struct notes *notes; /* the link of each chunk that could be in it; NULL if it was empty */
};

struct fastbins {
	struct arena_space *space;
	bool mangled;
	bool mangling_known;
	struct fastbin bins[ARENA_FASTBINS];
	size_t notes_bytes;
};

static unsigned bin_of(uint64_t chunk_bytes)
{
	return chunk_bytes / CHUNK_ALIGNMENT - 2;
}

/* Numbers the places in an arena at which a chunk can start. */
static uint64_t node_of(const struct region *region, uint64_t chunk)
{
	return (region->offset + chunk - region->start) / CHUNK_ALIGNMENT + 1;
}

static bool may_be_chunk(const struct arena_space *space, uint64_t address)
{
	return address % CHUNK_ALIGNMENT == 0 && !(address >> 48) &&
	       (!space->arena.contiguous || arena_space_region(space, address));
}

static bool read_link(const struct fastbins *fastbins, unsigned bin, uint64_t chunk, uint64_t *link)
{
	uint64_t words[2];

	if (!may_be_chunk(fastbins->space, chunk) ||
	    !view_peek(fastbins->space->view, chunk + CHUNK_HEAD, words, sizeof(words)))
		return false;
	*link = fastbin_link(chunk, words[1], fastbins->mangled);
	return head_bytes(words[0]) == fastbin_chunk_bytes(bin);
}

static void add_chunk(struct arena_space *space, unsigned bin, uint64_t chunk)
{
	struct region *region = arena_space_region(space, chunk);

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
	view_end_peeks(space->view);
	if (!view_read(space->view, head, &trail->next, sizeof(trail->next)))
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
		fastbins->bins[bin].notes = notes_new();
		settle_trail(fastbins, bin, fastbins->mangling_known ? 8 : 256, 1);
	}
	return fastbins;
}

uint64_t fastbins_wanted_sizes(const struct fastbins *fastbins)
{
	uint64_t sizes = 0;

	for (unsigned bin = 0; bin < ARENA_FASTBINS; bin++) {
		if (fastbins->bins[bin].notes)
			sizes |= 1ULL << fastbin_chunk_bytes(bin) / CHUNK_ALIGNMENT;
	}
	return sizes;
}

void fastbins_note(struct fastbins *fastbins, const struct region *region, uint64_t chunk,
		   uint64_t chunk_bytes, uint64_t link_word)
{
	struct fastbin *bin = &fastbins->bins[bin_of(chunk_bytes)];
	uint64_t next = fastbin_link(chunk, link_word, fastbins->mangled);
	const struct region *next_region = NULL;
	uint64_t to = NOTES_END;

	if (next % CHUNK_ALIGNMENT)
		return;
	if (next) {
		next_region = next >= region->start && next < region->end
				      ? region
				      : arena_space_region(fastbins->space, next);
		if (!next_region)
			return;
		to = node_of(next_region, next);
	}
	bin->noted_bytes += (int64_t)chunk_bytes;
	if (fastbins->notes_bytes < MAX_NOTES_BYTES)
		fastbins->notes_bytes += notes_add(bin->notes, node_of(region, chunk), to);
}

struct adding {
	struct arena_space *space;
	struct region *region; /* of the last node */
	uint64_t chunk_bytes;
};

static void add_node(void *context, uint64_t node)
{
	struct adding *adding = context;
	uint64_t offset = (node - 1) * CHUNK_ALIGNMENT, chunk;

	while (offset >= adding->region->offset + adding->region->end - adding->region->start)
		adding->region++;
	chunk = adding->region->start + offset - adding->region->offset;
	arena_space_add_free(adding->space, adding->region, chunk, chunk + adding->chunk_bytes);
}

/* False if the notes do not hold the whole of the rest. */
static bool add_noted(struct arena_space *space, const struct fastbin *bin, unsigned index)
{
	const struct region *region = arena_space_region(space, bin->trail.next);
	struct adding adding = { space, (struct region *)space->regions->data,
				 fastbin_chunk_bytes(index) };

	return region &&
	       notes_visit_list(bin->notes, node_of(region, bin->trail.next), add_node, &adding);
}

/* False if the bin breaks or loops. */
static bool follow_rest(struct fastbins *fastbins, unsigned index)
{
	uint64_t chunk = fastbins->bins[index].trail.next, next, landmark = 0;

	for (uint64_t count = 1; chunk; chunk = next, count++) {
		if (chunk == landmark || !read_link(fastbins, index, chunk, &next))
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

	view_end_peeks(fastbins->space->view);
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
		return add_noted(fastbins->space, bin, index) || follow_rest(fastbins, index);
	/* A long bin that was emptied into the others took along chunks that the walk had passed.
	 */
	return settled && !was_long;
}

void fastbins_finish(struct fastbins *fastbins)
{
	struct arena_space *space = fastbins->space;

	for (unsigned i = 0; i < ARENA_FASTBINS; i++) {
		struct fastbin *bin = &fastbins->bins[i];

		/* Every chunk that could be in it is in doubt. */
		if (bin->notes && !add_bin(fastbins, i))
			space->error_bytes += space->arena.contiguous
						      ? bin->noted_bytes
						      : (int64_t)space->arena.system_bytes;
		g_clear_pointer(&bin->notes, notes_free);
	}
	g_free(fastbins);
}
