#include "sites/stacks.h"

#include <string.h>

#include "base/hash_table.h"
#include "sites/modules.h"

/* From the hash of a stack to its id. Two threads that meet a stack at once may both store it. */
static struct layout_hash_table known;

const struct python_reader *stacks_python;
bool stacks_skipped;

static uint32_t append(enum format_stack_kind kind, const uint64_t *frames, size_t depth)
{
	size_t offset;
	struct format_stack *stack = publish_append(
		FORMAT_REGION_STACKS, sizeof(*stack) + depth * sizeof(*frames), &offset);

	if (!stack)
		return 0;

	const struct format_stack first = { .id = 1 + offset / sizeof(uint64_t),
					    .kind = kind,
					    .depth = depth,
					    .tag = FORMAT_STACK_TAG };

	for (size_t i = 0; i < depth; i++) {
		stack->frames[i] = frames[i];
		if (kind != FORMAT_STACK_SCRIPT_FRAME)
			modules_note(frames[i] - 1);
	}
	store_release(&stack->opening, first.opening);
	return first.id;
}

uint32_t stacks_intern(enum format_stack_kind kind, const uint64_t *frames, size_t depth)
{
	uint64_t hash = kind + 1;

	for (size_t i = 0; i < depth; i++) {
		hash = (hash ^ frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 29;
	}
	hash = hash_mix(hash) | 1;

	struct hash_entry entry = hash_table_find(&known, hash);
	uint32_t id = entry.key ? load_acquire(hash_table_value(entry)) : 0;

	if (id)
		return id;
	id = append(kind, frames, depth);
	if (id && !entry.key)
		entry = hash_table_add(&known, hash);
	if (id && entry.key)
		store_release(hash_table_value(entry), id);
	return id;
}

uint32_t stacks_capture(const struct unwind_caller *caller, enum format_stack_kind kind)
{
	uint64_t frames[FORMAT_FRAMES];
	const struct python_reader *python = load_acquire(&stacks_python);
	size_t depth = 0;

	if (likely(!load_relaxed(&stacks_skipped)))
		depth = unlikely(python) ? python->unwind(caller, frames)
					 : unwind_stack(caller, frames, NULL, FORMAT_FRAMES);

	uint32_t id = stacks_intern(kind, frames, depth);

	if (!id)
		add_relaxed(&published->lost_samples, 1);
	return id;
}

uint32_t stacks_restart(void)
{
	hash_table_clear(&known);
	return append(FORMAT_STACK_INHERITED, NULL, 0);
}

void stacks_zero(void)
{
	const struct format_region *region = &published->regions[FORMAT_REGION_STACKS];
	struct format_stack *stack;

	for (size_t offset = 0;
	     offset < load_acquire(&region->used_bytes) &&
	     (stack = stacks_at(1 + offset / sizeof(uint64_t))) && stack->opening;
	     offset += sizeof(*stack) + stack->depth * sizeof(*stack->frames)) {
		stack->allocated_bytes = stack->allocs = stack->peak_bytes = 0;
		if (stack->kind == FORMAT_STACK_BYPASSED)
			stack->kind = FORMAT_STACK_SAMPLED;
	}
}
