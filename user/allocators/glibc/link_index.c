#include "allocators/glibc/link_index.h"

#include <glib.h>
#include <string.h>

enum { LINKS_PER_SIGN = 32, FETCHED_AHEAD = 32, MAX_LINK_BYTES = 16, MAX_JUNCTIONS = 1 << 20 };

/* A place between two links, each of which is stored as distances from the one before. */
struct cursor {
	uint64_t from; /* of the link before */
	size_t offset;
};

struct notes {
	uint8_t *bytes;
	size_t capacity;
	struct cursor end;
	GArray *signs; /* struct cursor, before every LINKS_PER_SIGN links */
	size_t links;
	size_t ends;
};

/* How many links lead to a node. */
enum leads { NOT_NOTED, NO_LEAD, ONE_LEAD, MORE_LEADS };

struct sieve {
	const struct notes *notes;
	uint8_t *leads;	       /* two bits for each node, up to the last that was noted */
	GHashTable *junctions; /* each node with MORE_LEADS, to how many beyond one */
	size_t ends;
	size_t patience;
};

struct notes *notes_new(void)
{
	struct notes *notes = g_new0(struct notes, 1);

	notes->signs = g_array_new(FALSE, FALSE, sizeof(struct cursor));
	return notes;
}

void notes_free(struct notes *notes)
{
	if (!notes)
		return;
	g_array_unref(notes->signs);
	g_free(notes->bytes);
	g_free(notes);
}

/*
 * A number takes 1, 2, 4 or 8 bytes, as its two lowest bits say. With so few lengths, those of a
 * list in random order are nearly all the same, which the processor can predict.
 */
static inline size_t put_number(uint8_t *bytes, size_t offset, uint64_t number)
{
	unsigned order = (number >> 6 != 0) + (number >> 14 != 0) + (number >> 30 != 0);
	uint64_t word = GUINT64_TO_LE(number << 2 | order);

	memcpy(bytes + offset, &word, sizeof(word));
	return offset + (1U << order);
}

static inline uint64_t take_number(const uint8_t *bytes, size_t *offset)
{
	uint64_t word;

	memcpy(&word, bytes + *offset, sizeof(word));
	word = GUINT64_FROM_LE(word);
	if (word % 4 == 0) {
		*offset += 1;
		return (uint8_t)word >> 2;
	}
	if (word % 4 == 2) {
		*offset += 4;
		return (uint32_t)word >> 2;
	}
	*offset += word % 4 == 1 ? 2 : 8;
	return (word % 4 == 1 ? (uint16_t)word : word) >> 2;
}

size_t notes_add(struct notes *notes, uint64_t from, uint64_t to)
{
	size_t start = notes->end.offset, offset;

	if (from <= notes->end.from)
		return 0;
	if (notes->capacity - start < MAX_LINK_BYTES) {
		notes->capacity = MAX(2 * notes->capacity, 4096);
		notes->bytes = g_realloc(notes->bytes, notes->capacity);
	}
	if (notes->links++ % LINKS_PER_SIGN == 0)
		g_array_append_val(notes->signs, notes->end);
	notes->ends += to == NOTES_END;
	offset = put_number(notes->bytes, start, from - notes->end.from);
	/* The lowest bit is the sign. A branch on it would be a toss of a coin. */
	offset = put_number(notes->bytes, offset, (to - from) << 1 ^ -(uint64_t)(to < from));
	notes->end = (struct cursor){ from, offset };
	return offset - start;
}

/* Moves past the next link, if there is one. */
static inline bool advance(const struct notes *notes, struct cursor *at, uint64_t *to)
{
	if (at->offset == notes->end.offset)
		return false;
	at->from += take_number(notes->bytes, &at->offset);

	uint64_t distance = take_number(notes->bytes, &at->offset);

	*to = at->from + (distance >> 1 ^ -(distance & 1));
	return true;
}

/* What a node that was noted leads to. */
static uint64_t look_up(const struct notes *notes, uint64_t node)
{
	const struct cursor *signs = (const struct cursor *)notes->signs->data;
	uint64_t to = NOTES_END;
	size_t below = 0;

	for (size_t past = notes->signs->len; below + 1 < past;) {
		size_t middle = (below + past) / 2;

		if (signs[middle].from < node)
			below = middle;
		else
			past = middle;
	}
	for (struct cursor at = signs[below]; advance(notes, &at, &to) && at.from < node;)
		continue;
	return to;
}

static inline enum leads leads_to(const struct sieve *sieve, uint64_t node)
{
	return node > sieve->notes->end.from ? NOT_NOTED
					     : sieve->leads[node / 4] >> node % 4 * 2 & 3;
}

/* To the next enum leads, or the one before. */
static inline void step_leads(struct sieve *sieve, uint64_t node, int step)
{
	sieve->leads[node / 4] += step * (1 << node % 4 * 2);
}

/* Returns how many more than one lead there now. */
static size_t step_junction(struct sieve *sieve, uint64_t node, int step)
{
	void *key = GSIZE_TO_POINTER(node);
	size_t extra = GPOINTER_TO_SIZE(g_hash_table_lookup(sieve->junctions, key)) + step;

	g_hash_table_insert(sieve->junctions, key, GSIZE_TO_POINTER(extra));
	return extra;
}

/* False if the links join too often to be one list and its leftovers. */
static inline bool add_lead(struct sieve *sieve, uint64_t node)
{
	enum leads leads = leads_to(sieve, node);

	if (leads == NO_LEAD || leads == ONE_LEAD)
		step_leads(sieve, node, 1);
	if (leads < ONE_LEAD)
		return true;
	step_junction(sieve, node, 1);
	return g_hash_table_size(sieve->junctions) <= MAX_JUNCTIONS;
}

/* Each node waits its turn in a ring, while the processor fetches its count. */
static bool count_leads(struct sieve *sieve, uint64_t first)
{
	const struct notes *notes = sieve->notes;
	uint64_t ring[FETCHED_AHEAD] = { first };
	struct cursor at = { 0 };

	for (size_t i = 0; i < notes->links + FETCHED_AHEAD; i++) {
		uint64_t *node = &ring[i % FETCHED_AHEAD];

		if (!add_lead(sieve, *node))
			return false;
		if (advance(notes, &at, node))
			__builtin_prefetch(&sieve->leads[MIN(*node, notes->end.from) / 4]);
	}
	return true;
}

static void remove_lead(struct sieve *sieve, uint64_t node)
{
	enum leads leads = leads_to(sieve, node);

	if (leads == ONE_LEAD || (leads == MORE_LEADS && !step_junction(sieve, node, -1)))
		step_leads(sieve, node, -1);
}

/* Drops a node that nothing leads to, and those below it that only it led to. */
static void drop_run(struct sieve *sieve, uint64_t start, uint64_t to)
{
	for (uint64_t node = start; sieve->patience; sieve->patience--) {
		step_leads(sieve, node, -1);
		sieve->ends -= to == NOTES_END;
		remove_lead(sieve, to);
		if (to > start || leads_to(sieve, to) != NO_LEAD)
			return;
		node = to;
		to = look_up(sieve->notes, node);
	}
}

/* Leaves as noted only the nodes of the list. */
static bool sift(struct sieve *sieve, uint64_t first)
{
	const struct notes *notes = sieve->notes;
	uint64_t to;

	for (struct cursor at = { 0 }; advance(notes, &at, &to);)
		step_leads(sieve, at.from, 1);
	if (leads_to(sieve, first) == NOT_NOTED || !count_leads(sieve, first))
		return false;
	for (struct cursor at = { 0 }; sieve->patience && advance(notes, &at, &to);) {
		if (leads_to(sieve, at.from) == NO_LEAD)
			drop_run(sieve, at.from, to);
	}

	/*
	 * Something leads to each node that is left. If just one of them is an end, there are no
	 * links to spare, so none leads elsewhere and they form one list.
	 */
	return sieve->patience && sieve->ends == 1;
}

bool notes_visit_list(const struct notes *notes, uint64_t first,
		      void (*visit)(void *context, uint64_t node), void *context)
{
	struct sieve sieve = {
		.notes = notes,
		.leads = g_try_malloc0(notes->end.from / 4 + 1),
		.junctions = g_hash_table_new(NULL, NULL),
		.ends = notes->ends,
		/* Stale runs are short. Past this many, the list itself is coming apart. */
		.patience = notes->links / 8 + 4096,
	};
	bool found = sieve.leads && sift(&sieve, first);
	uint64_t to;

	for (struct cursor at = { 0 }; found && advance(notes, &at, &to);) {
		if (leads_to(&sieve, at.from) != NOT_NOTED)
			visit(context, at.from);
	}
	g_hash_table_unref(sieve.junctions);
	g_free(sieve.leads);
	return found;
}
