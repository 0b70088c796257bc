#include "sites/unwind.h"

#include <dlfcn.h>

#include "core/thread.h"
#include "sites/cfi.h"
#include "sites/machine.h"

enum {
	CACHE_BITS = 8,
	CACHE_WAYS = 4,
	PROBE_BYTES = 4096,
	MAX_STEP_BYTES = 8 << 20,
	MAX_OWN_FRAMES = 16,
};

/* From text.ld. */
extern INTERNAL const char own_text_start[], own_text_end[];

/* The check is the key xor the rule, so an entry that two threads tore between them never hits. */
static struct cached_rule {
	uint64_t check;
	uint64_t rule;
} cache[1 << CACHE_BITS][CACHE_WAYS];

static uint64_t unloads;

struct cursor {
	uintptr_t code;
	uintptr_t stack_pointer;
	uintptr_t frame_pointer;
	uintptr_t low; /* the stack is known to be readable between these */
	uintptr_t high;
	uintptr_t module_start;
	uintptr_t module_end;
	const void *module_index;
	uint64_t module_salt; /* tells it from a module that had its addresses before */
};

void unwind_forget(void)
{
	add_relaxed(&unloads, 1);
}

static bool enter_module(struct cursor *cursor, uintptr_t address)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)address, &found) != 0)
		return false;
	cursor->module_start = (uintptr_t)found.dlfo_map_start;
	cursor->module_end = (uintptr_t)found.dlfo_map_end;
	cursor->module_index = found.dlfo_eh_frame;
	cursor->module_salt = ((uintptr_t)found.dlfo_eh_frame ^ cursor->module_end << 24 ^
			       load_relaxed(&unloads) << 48) *
			      UINT64_C(0xd6e8feb86659fd93);
	return true;
}

static union cfi_rule rule_at(struct cursor *cursor, uintptr_t address)
{
	if ((address < cursor->module_start || address >= cursor->module_end) &&
	    !enter_module(cursor, address))
		return (union cfi_rule){ .bits = 0 };

	uint64_t key = (address ^ cursor->module_salt) * UINT64_C(0x9e3779b97f4a7c15);
	struct cached_rule *ways = cache[key >> (64 - CACHE_BITS)];
	union cfi_rule rule;

	for (size_t way = 0; way < CACHE_WAYS; way++) {
		rule.bits = load_relaxed(&ways[way].rule);
		if (likely((load_relaxed(&ways[way].check) ^ rule.bits) == key))
			return rule;
	}
	for (size_t way = CACHE_WAYS - 1; way > 0; way--) {
		store_relaxed(&ways[way].rule, load_relaxed(&ways[way - 1].rule));
		store_relaxed(&ways[way].check, load_relaxed(&ways[way - 1].check));
	}
	rule = cfi_find(cursor->module_index, address);
	store_relaxed(&ways[0].rule, rule.bits);
	store_relaxed(&ways[0].check, key ^ rule.bits);
	return rule;
}

/* Asks the kernel about each page up to an address, but for those that the last walk crossed. */
OUTLINED static bool reach(struct cursor *cursor, uintptr_t address)
{
	if (address < cursor->low || address - cursor->high > MAX_STEP_BYTES)
		return false;
	while (cursor->high <= address) {
		if (cursor->high >= self.stack_low && cursor->high < self.stack_high)
			cursor->high = self.stack_high;
		else if (kernel_can_read(cursor->high))
			cursor->high += PROBE_BYTES;
		else
			return false;
	}
	return true;
}

/* Tables can be wrong, as where a program switches stacks by hand. Gives 0 for a bad place. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t load(struct cursor *cursor,
									uintptr_t place)
{
	if (unlikely(place % sizeof(place)) ||
	    (unlikely(place < cursor->low || place >= cursor->high) && !reach(cursor, place)))
		return 0;
	return *(const uintptr_t *)place;
}

static uintptr_t place_of(const struct cursor *cursor, enum cfi_base base, int64_t words,
			  uintptr_t frame)
{
	if (base != CFI_FRAME)
		frame = base == CFI_STACK_POINTER ? cursor->stack_pointer : cursor->frame_pointer;
	return frame + words * sizeof(uintptr_t);
}

static void enter_stack(struct cursor *cursor, uintptr_t address)
{
	cursor->low = address - address % PROBE_BYTES;
	cursor->high = cursor->low;
}

static bool step(struct cursor *cursor)
{
	union cfi_rule rule = rule_at(cursor, cursor->code - 1);

	if (!rule.bits)
		return false;

	uintptr_t frame = place_of(cursor, rule.frame_base, rule.frame_words, 0);

	if (unlikely(rule.indirect))
		frame = load(cursor, frame);
	if (unlikely(frame <= cursor->stack_pointer && !rule.signal))
		return false;
	cursor->code = load(cursor, place_of(cursor, rule.return_base, rule.return_words, frame)) &
		       MACHINE_CODE_MASK;
	if (rule.saved_base)
		cursor->frame_pointer =
			load(cursor, place_of(cursor, rule.saved_base, rule.saved_words, frame));
	cursor->stack_pointer = frame;
	if (unlikely(rule.signal) && cursor->code) {
		/* The instruction has yet to run, so this makes it look like a return address. */
		cursor->code++;
		enter_stack(cursor, frame);
	}
	return cursor->code;
}

static bool is_own(uintptr_t code)
{
	return code > (uintptr_t)own_text_start && code <= (uintptr_t)own_text_end;
}

OUTLINED size_t unwind_stack(uint64_t *frames, size_t max_depth)
{
	struct cursor cursor = {
		.code = (uintptr_t)__builtin_return_address(0) & MACHINE_CODE_MASK,
		.stack_pointer = (uintptr_t)__builtin_dwarf_cfa(),
		.frame_pointer = *(const uintptr_t *)__builtin_frame_address(0),
	};
	size_t depth = 0, steps = 0;

	enter_stack(&cursor, cursor.stack_pointer);
	do {
		if (!is_own(cursor.code))
			frames[depth++] = cursor.code;
	} while (depth < max_depth && ++steps < max_depth + MAX_OWN_FRAMES && step(&cursor));

	if (cursor.high != self.stack_high || cursor.low < self.stack_low) {
		self.stack_high = 0;
		compiler_fence();
		self.stack_low = cursor.low;
		compiler_fence();
		self.stack_high = cursor.high;
	}
	return depth;
}
