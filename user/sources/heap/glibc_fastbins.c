/*
 * Follows an arena's fastbins. Each is a stack, so only its start is busy. That part is read link
 * by link from the target; the rest, which may be millions long, from notes that the walk of the
 * chunks takes on its way.
 */
#include "sources/heap/glibc_space.h"

enum {
	SHORT_CHUNKS = 1024,
	TRIES = 24,
	/* A chunk that leaves as it is read can pose as the last, so a short bin is read again. */
	SHORT_READINGS = 3,
	MAX_LINKS = 16 << 20,
	TAG_BITS = 20,
	TAG_BIN_BITS = 4,
};

struct fastbin {
	enum { FASTBIN_COUNTED, FASTBIN_LONG, FASTBIN_TORN } state;
	uint64_t rest;	    /* the first chunk of a long one that is not yet counted */
	uint64_t rest_link; /* where that led */
	int64_t noted_bytes;
};

struct fastbins {
	struct arena_space *space;
	bool mangled;
	bool mangling_known;
	struct fastbin bins[ARENA_FASTBINS];
	GArray *links; /* uint64_t: where a chunk leads, above its tag; in address order */
};

static unsigned bin_of(uint64_t chunk_bytes)
{
	return chunk_bytes / CHUNK_ALIGNMENT - 2;
}

static uint64_t tag_of(uint64_t chunk, unsigned bin)
{
	return (chunk / CHUNK_ALIGNMENT << TAG_BIN_BITS | bin) % (1 << TAG_BITS);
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

struct trail {
	size_t count;
	uint64_t chunks[SHORT_CHUNKS];
	uint64_t next; /* 0 if that was all */
};

static bool read_trail(const struct fastbins *fastbins, unsigned bin, struct trail *trail)
{
	const struct arena_space *space = fastbins->space;
	struct arena now;

	view_forget(space->view);
	if (!glibc_read_arena(space->view, space->glibc, space->arena.address, &now))
		return false;
	trail->next = now.fastbins[bin];
	for (trail->count = 0; trail->next && trail->count < SHORT_CHUNKS; trail->count++) {
		trail->chunks[trail->count] = trail->next;
		if (!read_link(fastbins, bin, trail->next, &trail->next) ||
		    trail->next == trail->chunks[trail->count / 2])
			return false;
	}
	return true;
}

static void start_bin(struct fastbins *fastbins, unsigned index)
{
	struct fastbin *bin = &fastbins->bins[index];
	struct trail trail, kept = { 0 };
	int readings = 0;

	for (int try = 0; try < TRIES && readings < SHORT_READINGS && !kept.next; try++) {
		if (read_trail(fastbins, index, &trail)) {
			fastbins->mangling_known |= trail.count > 0;
			kept = trail;
			readings++;
		} else if (!fastbins->mangling_known) {
			fastbins->mangled = !fastbins->mangled;
		}
	}

	bin->state = !readings ? FASTBIN_TORN : kept.next ? FASTBIN_LONG : FASTBIN_COUNTED;
	if (bin->state == FASTBIN_LONG) {
		bin->rest = kept.chunks[--kept.count];
		bin->rest_link = kept.next;
	}
	for (size_t i = 0; i < kept.count; i++)
		add_chunk(fastbins->space, index, kept.chunks[i]);
}

struct fastbins *fastbins_start(struct arena_space *space)
{
	struct fastbins *fastbins = g_new0(struct fastbins, 1);

	fastbins->space = space;
	fastbins->mangled = true;
	fastbins->links = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	for (unsigned bin = 0; bin < ARENA_FASTBINS; bin++) {
		if (space->arena.fastbins[bin])
			start_bin(fastbins, bin);
	}
	return fastbins;
}

bool fastbins_want(const struct fastbins *fastbins, uint64_t chunk_bytes)
{
	unsigned bin = bin_of(chunk_bytes);

	return bin < ARENA_FASTBINS && fastbins->bins[bin].state != FASTBIN_COUNTED;
}

void fastbins_note(struct fastbins *fastbins, struct region *region, uint64_t chunk,
		   uint64_t chunk_bytes, uint64_t link_word)
{
	uint32_t *first = &region->first_link[region_stretch(region, chunk)];
	uint64_t link = fastbin_link(chunk, link_word, fastbins->mangled), note;
	unsigned bin = bin_of(chunk_bytes);

	if (!link || !may_be_chunk(fastbins->space, link))
		return;
	fastbins->bins[bin].noted_bytes += (int64_t)chunk_bytes;
	if (fastbins->links->len == MAX_LINKS)
		return;
	note = link / CHUNK_ALIGNMENT << TAG_BITS | tag_of(chunk, bin);
	g_array_append_val(fastbins->links, note);
	if (!*first)
		*first = fastbins->links->len;
}

static bool recall_link(const struct fastbins *fastbins, unsigned bin, uint64_t chunk,
			uint64_t *link)
{
	const struct region *region = arena_space_region(fastbins->space, chunk);
	size_t first = region ? region->first_link[region_stretch(region, chunk)] : 0;
	uint64_t tag = tag_of(chunk, bin), previous = 0;

	/* Tags rise within a stretch. */
	for (size_t i = first; first && i <= fastbins->links->len; i++) {
		uint64_t note = g_array_index(fastbins->links, uint64_t, i - 1);
		uint64_t found = note % (1 << TAG_BITS);

		if (found == tag) {
			*link = (note >> TAG_BITS) * CHUNK_ALIGNMENT;
			return chunk % CHUNK_ALIGNMENT == 0;
		}
		if (found > tag || found < previous)
			break;
		previous = found;
	}
	return false;
}

/* False if the bin was used down to where the first look ended, or if it breaks or loops. */
static bool follow_rest(struct fastbins *fastbins, unsigned index)
{
	const struct fastbin *bin = &fastbins->bins[index];
	uint64_t link, landmark = 0;

	view_forget(fastbins->space->view);
	if (!read_link(fastbins, index, bin->rest, &link) || link != bin->rest_link)
		return false;
	for (uint64_t chunk = bin->rest, count = 1; chunk; chunk = link, count++) {
		if (chunk == landmark || (!recall_link(fastbins, index, chunk, &link) &&
					  !read_link(fastbins, index, chunk, &link)))
			return false;
		add_chunk(fastbins->space, index, chunk);
		/* Brent's test for a loop: the landmark moves at each power of two. */
		if (!(count & (count - 1)))
			landmark = chunk;
	}
	return true;
}

void fastbins_finish(struct fastbins *fastbins)
{
	struct arena_space *space = fastbins->space;

	for (unsigned i = 0; i < ARENA_FASTBINS; i++) {
		const struct fastbin *bin = &fastbins->bins[i];

		if (bin->state == FASTBIN_COUNTED ||
		    (bin->state == FASTBIN_LONG && follow_rest(fastbins, i)))
			continue;
		/* Every chunk that could be in it is in doubt. */
		space->error_bytes += space->arena.contiguous ? bin->noted_bytes
							      : (int64_t)space->arena.system_bytes;
	}
	g_array_unref(fastbins->links);
	g_free(fastbins);
}
