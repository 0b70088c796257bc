/* Reads what explains the call sites: the modules, the stacks and the samples. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "shm/access.h"

enum { CHUNK_BYTES = 64 * 1024 };

_Static_assert((int)SEGMENT_MAX_FRAMES == (int)FORMAT_FRAMES, "every frame has room");

static int open_region(const struct segment *segment, enum format_region_id id, uint64_t max_bytes,
		       struct format_region *region)
{
	struct format_header header;
	int err = segment_copy_header(segment, &header);

	return err ? err : segment_find_region(segment, &header, id, max_bytes, region);
}

int segment_read_modules(const struct segment *segment, GArray *modules)
{
	struct format_region region;
	int err = open_region(segment, FORMAT_REGION_MODULES, FORMAT_MODULES_MAX_BYTES, &region);

	if (err || region.used_bytes == 0)
		return err;

	struct format_module *raw = g_malloc(region.used_bytes);

	err = segment_copy_region(segment, &region, 0, raw, region.used_bytes);
	for (size_t i = 0; !err && i < region.used_bytes / sizeof(*raw); i++) {
		struct loaded_module module = { .start = raw[i].start,
						.end = raw[i].end,
						.bias = raw[i].bias,
						.only_loaded = raw[i].only_loaded };

		if (!module.start || module.end <= module.start)
			continue;
		for (size_t at = 0; at < MIN(raw[i].build_id_bytes, sizeof(raw[i].build_id)); at++)
			snprintf(module.build_id + 2 * at, 3, "%02x", raw[i].build_id[at]);
		memcpy(module.path, raw[i].path, sizeof(module.path) - 1);
		g_array_append_val(modules, module);
	}
	g_free(raw);
	return err;
}

GArray *segment_list_modules(const struct segment *segment)
{
	GArray *modules = g_array_new(false, false, sizeof(struct loaded_module));

	segment_read_modules(segment, modules);
	return modules;
}

static int64_t whole_blocks(int64_t parts)
{
	return (segment_clamp(parts, SEGMENT_MAX_COUNT) + FORMAT_WEIGHT_UNIT / 2) /
	       FORMAT_WEIGHT_UNIT;
}

static void convert_stack(const struct format_stack *raw, struct segment_stack *stack)
{
	static const enum site_kind kinds[] = {
		[FORMAT_STACK_SAMPLED] = SITE_SAMPLED,	 [FORMAT_STACK_INHERITED] = SITE_INHERITED,
		[FORMAT_STACK_GIANT] = SITE_GIANT,	 [FORMAT_STACK_FAILED] = SITE_FAILED,
		[FORMAT_STACK_BYPASSED] = SITE_BYPASSED, [FORMAT_STACK_MAPPING] = SITE_MMAP
	};

	stack->id = raw->id;
	stack->kind = kinds[raw->kind];
	stack->allocated_bytes = segment_clamp(raw->allocated_bytes, SEGMENT_MAX_BYTES);
	stack->allocs = whole_blocks(raw->allocs);
	stack->live_bytes = segment_clamp(raw->live_bytes, SEGMENT_MAX_BYTES);
	stack->live_blocks = whole_blocks(raw->live_blocks);
	stack->peak_bytes = segment_clamp(raw->peak_bytes, SEGMENT_MAX_BYTES);
	stack->peak_ns = MIN(raw->peak_ns, SEGMENT_MAX_COUNT);
	stack->depth = raw->depth;
	memcpy(stack->frames, raw->frames, raw->depth * sizeof(*raw->frames));
}

struct script_frames *segment_script_frames(const struct segment *segment)
{
	return segment->script_frames;
}

static void keep_script_frame(const struct segment *segment, const struct format_stack *raw)
{
	union format_script_frame frame = { .words = { 0 } };

	memcpy(frame.words, raw->frames, raw->depth * sizeof(*raw->frames));
	frame.names[sizeof(frame.names) - 1] = '\0';

	size_t file = MIN(strlen(frame.names) + 1, sizeof(frame.names) - 1);

	script_frames_add(segment->script_frames, FORMAT_SCRIPT_FRAME | raw->id, frame.names,
			  frame.names + file, frame.line);
}

/* Returns how many of the bytes it used: the rest begin a stack that the chunk cuts. */
static ssize_t visit_chunk(const struct segment *segment, const char *chunk, size_t bytes,
			   uint64_t offset,
			   bool (*visit)(void *context, const struct segment_stack *stack),
			   void *context)
{
	size_t at = 0;

	while (at + sizeof(struct format_stack) <= bytes) {
		const struct format_stack *raw = (const void *)(chunk + at);
		size_t length = sizeof(*raw) + raw->depth * sizeof(*raw->frames);
		struct segment_stack stack;

		if (raw->tag != FORMAT_STACK_TAG ||
		    raw->id != 1 + (offset + at) / sizeof(uint64_t) ||
		    (raw->kind > FORMAT_STACK_MAPPING && raw->kind != FORMAT_STACK_SCRIPT_FRAME) ||
		    raw->depth > FORMAT_FRAMES) {
			at += sizeof(uint64_t);
			continue;
		}
		if (at + length > bytes)
			break;
		at += length;
		if (raw->kind == FORMAT_STACK_SCRIPT_FRAME) {
			keep_script_frame(segment, raw);
			continue;
		}
		convert_stack(raw, &stack);
		if ((stack.kind != SITE_INHERITED || stack.peak_bytes > 0) &&
		    !visit(context, &stack))
			return -ECANCELED;
	}
	return (ssize_t)at;
}

struct heap_visit {
	bool (*visit)(void *context, const struct segment_stack *stack);
	void *context;
};

static bool visit_if_of_heap(void *context, const struct segment_stack *stack)
{
	const struct heap_visit *heap = context;

	return stack->kind == SITE_MMAP || heap->visit(heap->context, stack);
}

int segment_visit_stacks(const struct segment *segment,
			 bool (*visit)(void *context, const struct segment_stack *stack),
			 void *context)
{
	struct format_region region;
	int err = open_region(segment, FORMAT_REGION_STACKS, FORMAT_STACKS_MAX_BYTES, &region);
	char *chunk = g_malloc(CHUNK_BYTES);

	for (uint64_t offset = 0; !err && offset < region.used_bytes;) {
		size_t bytes = MIN(region.used_bytes - offset, CHUNK_BYTES);

		err = segment_copy_region(segment, &region, offset, chunk, bytes);

		ssize_t used = err ? err
				   : visit_chunk(segment, chunk, bytes, offset, visit_if_of_heap,
						 &(struct heap_visit){ visit, context });

		if (used <= 0) {
			err = (int)used;
			break;
		}
		offset += used;
	}
	g_free(chunk);
	return err;
}

static bool take_first(void *wanted, const struct segment_stack *stack)
{
	if (stack->id == ((struct segment_stack *)wanted)->id)
		*(struct segment_stack *)wanted = *stack;
	return false;
}

static int read_record(const struct segment *segment, uint32_t id, struct segment_stack *stack)
{
	uint64_t chunk[sizeof(struct format_stack) / sizeof(uint64_t) + FORMAT_FRAMES];
	uint64_t offset = ((uint64_t)id - 1) * sizeof(uint64_t);
	struct format_region region;
	int err = open_region(segment, FORMAT_REGION_STACKS, FORMAT_STACKS_MAX_BYTES, &region);

	*stack = (struct segment_stack){ .id = id };
	if (err || offset >= region.used_bytes)
		return err;

	size_t bytes = MIN(region.used_bytes - offset, sizeof(chunk));

	err = segment_copy_region(segment, &region, offset, chunk, bytes);
	if (!err)
		visit_chunk(segment, (const char *)chunk, bytes, offset, take_first, stack);
	return err;
}

int segment_read_stack(const struct segment *segment, uint32_t id, struct segment_stack *stack)
{
	struct segment_stack unused;
	int err = read_record(segment, id, stack);

	for (size_t i = 0; !err && i < stack->depth; i++) {
		if (stack->frames[i] & FORMAT_SCRIPT_FRAME &&
		    !script_frames_find(segment->script_frames, stack->frames[i]))
			err = read_record(segment, (uint32_t)stack->frames[i], &unused);
	}
	return err;
}

/* A sample may be torn by the next block to take its entry. Written so that NaN fails. */
static bool is_sound(const struct format_sample *raw)
{
	return raw->address && raw->stack_id && raw->bytes >= 0 && raw->weight >= 1 &&
	       (double)raw->weight * (double)MAX(raw->bytes, 1) <= (double)SEGMENT_MAX_BYTES;
}

int segment_visit_samples(const struct segment *segment,
			  bool (*visit)(void *context, const struct segment_sample *sample),
			  void *context)
{
	struct format_region region;
	int err = open_region(segment, FORMAT_REGION_SAMPLES, FORMAT_SAMPLES_MAX_BYTES, &region);
	struct format_sample *raw = g_malloc(CHUNK_BYTES);

	for (uint64_t offset = 0; !err && offset < region.used_bytes; offset += CHUNK_BYTES) {
		size_t bytes = MIN(region.used_bytes - offset, CHUNK_BYTES);

		err = segment_copy_region(segment, &region, offset, raw, bytes);
		for (size_t i = 0; !err && i < bytes / sizeof(*raw); i++) {
			const struct segment_sample sample = {
				.address = raw[i].address,
				.bytes = raw[i].bytes,
				.weight = raw[i].weight,
				.birth_ns = MIN(raw[i].birth_ns, SEGMENT_MAX_COUNT),
				.stack_id = raw[i].stack_id,
			};

			if (is_sound(&raw[i]) && !visit(context, &sample))
				err = -ECANCELED;
		}
	}
	g_free(raw);
	return err;
}
