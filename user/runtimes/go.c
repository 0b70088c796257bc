/*
 * The Go backend. The heap lies in arenas of 64 MiB, which are cut into spans, and the runtime
 * keeps a slice with a pointer to each span's record. A stripped program does not name that slice,
 * so it is told by its content.
 */
#include <string.h>

#include "runtimes/backend.h"
#include "target/statics.h"

enum {
	OLDEST_MINOR = 17,
	NEWEST_MINOR = 27,
	ARENA_BYTES = 64 << 20,
	GO_PAGE_BYTES = 8192,
	LEAST_SPAN_CAPACITY = 8192,
	MOST_SPANS = 1 << 26,
	SPAN_IN_USE = 1,
	SPAN_MANUAL = 2, /* goroutines' stacks, above all */
};

/* The start of Go's struct mspan, and its part from sweepgen on. */
struct go_span {
	uint64_t links[3];
	uint64_t start, pages;
};

struct go_span_use {
	uint32_t sweep_generation, reciprocal;
	uint16_t objects;
	uint8_t class, state;
	uint32_t others;
	uint64_t object_bytes;
};

struct span_walk {
	struct memory *memory;
	size_t use_offset;
	uint64_t spans, count;		 /* the slice; 0 until it is found */
	uint64_t words[2], last_address; /* the static data just before */
	int64_t used_bytes, stack_bytes, unread;
};

/* Since 1.18 the version follows the header of the build information, after its length. */
static void read_version(struct runtime_instance *instance)
{
	struct {
		char magic[14];
		uint8_t pointer_bytes, flags;
		uint64_t version, modules;
		uint8_t length;
	} info;
	uint64_t at = instance->landmarks[0], text = at + 33, length;
	char version[sizeof(instance->version)] = "";

	if (!memory_read_mapped(instance->memory, at, &info, sizeof(info)))
		return;
	length = info.length;
	if (!(info.flags & 2)) {
		text = memory_word(instance->memory, info.version);
		length = memory_word(instance->memory, info.version + 8);
	}
	if (memory_read_mapped(instance->memory, text, version, MIN(length, sizeof(version) - 1)) &&
	    g_str_has_prefix(version, "go"))
		g_strlcpy(instance->version, g_strdelimit(version + 2, " ", '\0'),
			  sizeof(instance->version));
}

static bool read_span(const struct span_walk *walk, uint64_t address, struct go_span *span,
		      struct go_span_use *use)
{
	uint8_t record[128];

	if (!memory_peek(walk->memory, address, record, walk->use_offset + sizeof(*use)))
		return false;
	memcpy(span, record, sizeof(*span));
	memcpy(use, record + walk->use_offset, sizeof(*use));
	if (span->start % GO_PAGE_BYTES || span->start >> 48 || span->pages >> 32 ||
	    use->state > SPAN_MANUAL)
		return false;
	if (use->state != SPAN_IN_USE)
		return true;
	/* A span of small objects keeps the reciprocal of their size, which proves the layout. */
	return use->object_bytes && use->object_bytes <= span->pages * GO_PAGE_BYTES &&
	       use->objects <= span->pages * GO_PAGE_BYTES / use->object_bytes &&
	       (use->class < 2 || use->reciprocal == UINT32_MAX / use->object_bytes + 1);
}

static bool is_span_list(const struct span_walk *walk, uint64_t spans, uint64_t count)
{
	enum { TRIED = 32, CONVINCING = 2 };
	unsigned proofs = 0;

	for (uint64_t i = 0; i < MIN(count, TRIED) && proofs < CONVINCING; i++) {
		struct go_span span;
		struct go_span_use use;

		if (read_span(walk, memory_word(walk->memory, spans + i * 8), &span, &use))
			proofs += use.state == SPAN_IN_USE && use.class >= 2;
	}
	return proofs == CONVINCING;
}

/* A slice is a pointer, a length and a capacity. This one has a mapping to itself. */
static void try_word(void *context, uint64_t address, uint64_t capacity)
{
	struct span_walk *walk = context;
	uint64_t spans = walk->words[0], count = walk->words[1];

	if (!walk->spans && address == walk->last_address + 8 && capacity >= LEAST_SPAN_CAPACITY &&
	    capacity <= MOST_SPANS && count <= capacity && spans % MIN_PAGE_BYTES == 0 &&
	    runtime_points_to_data(walk->memory, spans) && is_span_list(walk, spans, count)) {
		walk->spans = spans;
		walk->count = count;
	}
	walk->words[0] = count;
	walk->words[1] = capacity;
	walk->last_address = address;
}

/* The runtime lists records before it needs them, so some lie on a page that was never written. */
static bool is_spare(const struct span_walk *walk, uint64_t address)
{
	uint64_t at = address + walk->use_offset + offsetof(struct go_span_use, object_bytes);

	return runtime_points_to_data(walk->memory, at) &&
	       !memory_resident_bytes(walk->memory, at, at + 1) &&
	       !memory_count(walk->memory, at, at + 1, PAGES_SWAPPED);
}

static void add_span(struct span_walk *walk, uint64_t address, GArray *arenas)
{
	struct go_span span;
	struct go_span_use use;
	uint64_t start, end;

	if (!read_span(walk, address, &span, &use)) {
		walk->unread += !is_spare(walk, address);
		return;
	}
	if (use.state == SPAN_IN_USE)
		walk->used_bytes =
			(int64_t)MIN(walk->used_bytes + use.objects * use.object_bytes, 1ULL << 62);
	if (use.state == SPAN_MANUAL)
		walk->stack_bytes =
			(int64_t)MIN(walk->stack_bytes + span.pages * GO_PAGE_BYTES, 1ULL << 61);
	start = span.start & -(uint64_t)ARENA_BYTES;
	end = (span.start + span.pages * GO_PAGE_BYTES + ARENA_BYTES - 1) & -(uint64_t)ARENA_BYTES;
	if (span.pages && !(address_ranges_contain(arenas, start) && end - start == ARENA_BYTES)) {
		address_ranges_add(arenas, start, end);
		address_ranges_join(arenas);
	}
}

/* Returns the committed parts of the arenas. */
static GArray *walk_spans(struct span_walk *walk)
{
	enum { MOST_RUNS = 256 }; /* of arenas that touch; a real heap has one or two */
	g_autoptr(GArray) arenas = address_ranges_new();
	GArray *ranges = address_ranges_new();
	uint64_t batch[MIN_PAGE_BYTES / 8], done = 0;

	for (size_t count; done < walk->count && arenas->len < MOST_RUNS; done += count) {
		count = MIN(walk->count - done, G_N_ELEMENTS(batch));
		if (!memory_read(walk->memory, walk->spans + done * 8, batch, count * 8))
			break;
		for (size_t i = 0; i < count; i++)
			add_span(walk, batch[i], arenas);
	}
	walk->unread += (int64_t)(walk->count - done);
	for (guint i = 0; i < arenas->len; i++) {
		struct address_range run = g_array_index(arenas, struct address_range, i);
		const struct mapping *last = memory_next_mapping(walk->memory, run.end - 1);

		/* The arenas that follow in the same mapping have no span just now. */
		if (last && last->start < run.end)
			run.end = last->end;
		runtime_add_committed(walk->memory, run.start, run.end, ranges);
	}
	return ranges;
}

static const char *add_regions(struct runtime_instance *instance, struct ledger_builder *builder)
{
	struct ledger_region region = ledger_region_new(LEDGER_GO_HEAP, LEDGER_RUNTIME);
	struct span_walk walk = { .memory = instance->memory };
	int64_t minor = 0;
	GArray *ranges;
	bool is_read;

	read_version(instance);
	if (g_str_has_prefix(instance->version, "1."))
		minor = g_ascii_strtoll(instance->version + 2, NULL, 10);
	if (minor < OLDEST_MINOR || minor > NEWEST_MINOR)
		return "Its Go heap is not told apart: only Go 1.17 to 1.27 is known.";
	walk.use_offset = minor == 21 ? 96 : 88;
	statics_visit(instance->memory, instance->bss_start, instance->data_end, try_word, &walk);
	if (!walk.spans)
		return "Its Go heap is not told apart: the runtime's list of spans was not found.";
	ranges = walk_spans(&walk);
	is_read = walk.unread <= (int64_t)walk.count / 50;
	region.used_bytes = is_read ? walk.used_bytes : FIGURE_ABSENT;
	region.stack_bytes = walk.stack_bytes;
	ledger_builder_add_region(builder, region, ranges);
	return is_read ? NULL
		       : "How much of its Go heap is in use is not known: the runtime's records "
			 "are "
			 "in swap, or changed as they were read.";
}

const struct runtime_backend runtime_go = {
	.name = "go",
	.landmarks = { ".go.buildinfo" },
	.add_regions = add_regions,
};
