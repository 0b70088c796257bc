#include "sites/unwind.h"

#include "sites/cfi.h"
#include "sites/machine.h"
#include "sites/modules.h"
#include "state/settings.h"
#include "state/thread.h"

enum {
	CACHE_BITS = 8,
	CACHE_WAYS = 4,
	PROBE_BYTES = 4096,
	MAX_STEP_BYTES = 8 << 20,
	MAX_JIT_FRAME_BYTES = 16 << 10, /* further away, the register holds something else */
	MAX_OWN_FRAMES = 8,
	MAX_GAP_BYTES = 256 << 10, /* between a walk and the part of its stack that is known */
};

/* From text.ld. */
extern INTERNAL const char own_text_start[], own_text_end[];

/* The check is the key xor the rule, so an entry that two threads tore between them never hits. */
static struct cached_rule {
	uint64_t check;
	uint64_t rule;
} cache[1 << CACHE_BITS][CACHE_WAYS] __attribute__((aligned(64)));

static uint64_t unloads;

/* Part of a stack that is known to be readable. */
struct stack_extent {
	uintptr_t low;
	uintptr_t high;
};

void unwind_forget(void)
{
	add_relaxed(&unloads, 1);
}

HOT_INLINE uint64_t key_of(uintptr_t address)
{
	return address * UINT64_C(0x9e3779b97f4a7c15);
}

HOT_INLINE bool recall(uint64_t key, union cfi_rule *rule)
{
	const struct cached_rule *ways = cache[key >> (64 - CACHE_BITS)];

#pragma GCC unroll 4
	for (size_t way = 0; way < CACHE_WAYS; way++) {
		rule->bits = load_relaxed(&ways[way].rule);
		if (likely((load_relaxed(&ways[way].check) ^ rule->bits) == key))
			return true;
	}
	return false;
}

static void remember(uint64_t key, union cfi_rule rule)
{
	struct cached_rule *ways = cache[key >> (64 - CACHE_BITS)];

	for (size_t way = CACHE_WAYS - 1; way > 0; way--) {
		store_relaxed(&ways[way].rule, load_relaxed(&ways[way - 1].rule));
		store_relaxed(&ways[way].check, load_relaxed(&ways[way - 1].check));
	}
	store_relaxed(&ways[0].rule, rule.bits);
	store_relaxed(&ways[0].check, key ^ rule.bits);
}

/* A JIT's frame, if it keeps a frame pointer: that leads to the caller's, and the return address.
 */
static const union cfi_rule by_frame_pointer = { .frame_base = CFI_FRAME_POINTER,
						 .frame_words = 2,
						 .return_base = CFI_FRAME,
						 .return_words = -1,
						 .saved_base = CFI_FRAME,
						 .saved_words = -2,
						 .guessed = true };

/* Code that can be unloaded is cached under a key that tells it from what had its place before. */
OUTLINED static union cfi_rule look_up(uintptr_t address)
{
	union cfi_rule rule = { .bits = 0 };
	struct libc_object found;

	if (libc.find_object((void *)address, &found) != 0)
		return by_frame_pointer;

	uint64_t salt = (uintptr_t)found.eh_frame_hdr ^ (uintptr_t)found.end << 24 ^
			load_relaxed(&unloads) << 48;
	uint64_t key = key_of(address ^ key_of(salt));

	if (!recall(key, &rule)) {
		rule = cfi_find(found.eh_frame_hdr, address);
		if (!rule.bits && settings.has_v8)
			rule = by_frame_pointer;
		remember(modules_is_permanent(&found) ? key_of(address) : key, rule);
	}
	return rule;
}

/* Asks the kernel about each page up to an address, but for the thread's own stack. */
OUTLINED static bool reach(struct stack_extent *stack, uintptr_t address)
{
	if (address < stack->low || address - stack->high > MAX_STEP_BYTES)
		return false;
	while (stack->high <= address) {
		if (stack->high >= self.stack_low && stack->high < self.stack_high)
			stack->high = self.stack_high;
		else if (kernel_can_read(stack->high))
			stack->high += PROBE_BYTES;
		else
			return false;
	}
	return true;
}

__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t word_at(uintptr_t place)
{
	return *(const uintptr_t *)place;
}

/* Tables can be wrong, as where a program switches stacks by hand. Gives 0 for a bad place. */
static uintptr_t load(struct stack_extent *stack, uintptr_t place)
{
	place -= place % sizeof(place);
	if (unlikely(place < stack->low || place >= stack->high) && !reach(stack, place))
		return 0;
	return word_at(place);
}

HOT_INLINE uintptr_t place_of(const struct unwind_caller *at, enum cfi_base base, int64_t words,
			      uintptr_t frame)
{
	if (unlikely(base != CFI_FRAME))
		frame = base == CFI_STACK_POINTER ? at->stack_pointer : at->frame_pointer;
	return frame + words * sizeof(uintptr_t);
}

static uintptr_t page_of(uintptr_t address)
{
	return address - address % PROBE_BYTES;
}

static struct stack_extent extent_at(uintptr_t address)
{
	uintptr_t low = page_of(address);
	bool known = low >= self.stack_low && low < self.stack_high;

	return (struct stack_extent){ low, known ? self.stack_high : low };
}

OUTLINED static bool step_by(union cfi_rule rule, struct unwind_caller *at,
			     struct stack_extent *stack)
{
	uintptr_t frame =
		(rule.frame_base == CFI_STACK_POINTER ? at->stack_pointer : at->frame_pointer) +
		rule.frame_words * sizeof(uintptr_t);

	if (rule.guessed &&
	    (frame - at->stack_pointer > MAX_JIT_FRAME_BYTES || frame % sizeof(frame)))
		return false;
	if (unlikely(rule.indirect))
		frame = load(stack, frame);
	if (unlikely(frame <= at->stack_pointer) && !rule.signal)
		return false;
	at->code = load(stack, place_of(at, rule.return_base, rule.return_words, frame)) &
		   MACHINE_CODE_MASK;
	if (rule.saved_base)
		at->frame_pointer =
			load(stack, place_of(at, rule.saved_base, rule.saved_words, frame));
	at->stack_pointer = frame;
	if (unlikely(rule.signal) && at->code) {
		/* The instruction has yet to run, so this makes it look like a return address. */
		at->code++;
		*stack = extent_at(frame);
	}
	return at->code;
}

/* The stack pointer never lies below the extent, so a plain rule needs one check. */
HOT_INLINE bool step(struct unwind_caller *at, struct stack_extent *stack)
{
	union cfi_rule rule;

	if (unlikely(!recall(key_of(at->code - 1), &rule)))
		rule = look_up(at->code - 1);

	uintptr_t base = at->stack_pointer;

	/* A frame pointer that is not just above the stack pointer fails the check below. */
	if (rule.frame_base != CFI_STACK_POINTER)
		base = at->frame_pointer - base <= MAX_STEP_BYTES ? at->frame_pointer : stack->high;

	uintptr_t frame = base + rule.frame_words * sizeof(uintptr_t);

	if (unlikely(!rule.plain || frame > stack->high)) {
		if (!rule.bits)
			return false;

		/* With a copy, the usual case can keep to registers. */
		struct unwind_caller copy = *at;
		bool stepped = step_by(rule, &copy, stack);

		*at = copy;
		return stepped;
	}
	at->code = word_at(frame + rule.return_words * sizeof(uintptr_t)) & MACHINE_CODE_MASK;
	if (rule.saved_base)
		at->frame_pointer = word_at(frame + rule.saved_words * sizeof(uintptr_t));
	at->stack_pointer = frame;
	return at->code;
}

static bool is_own(uintptr_t code)
{
	return code > (uintptr_t)own_text_start && code <= (uintptr_t)own_text_end;
}

/* libc keeps a thread's own data at the top of its stack, but for the first thread's. */
static void find_own_stack(void)
{
	uintptr_t top = (uintptr_t)__builtin_thread_pointer();

	self.stack_low = page_of(top == settings.first_thread ? libc_stack_end() : top);
	compiler_fence();
	self.stack_high = self.stack_low + PROBE_BYTES;
}

/*
 * Only the thread's own stack outlives a walk: a coroutine's may be unmapped. A walk was on it if
 * every page from there up to the known part can be read.
 */
static void learn_own_stack(struct stack_extent *stack)
{
	if (stack->low < self.stack_low && self.stack_low < stack->high + MAX_GAP_BYTES &&
	    (stack->high >= self.stack_low || reach(stack, self.stack_low - 1)))
		self.stack_low = stack->low;
}

/* The pages that can be read without asking, given the stack pointer of running code. */
static struct stack_extent first_extent(uintptr_t address)
{
	struct stack_extent stack = extent_at(address);

	if (stack.high > stack.low)
		return stack;
	/* The kernel maps nothing else so near to the first thread's stack. */
	if (libc_stack_end() - address < MAX_STEP_BYTES)
		stack.high = page_of(libc_stack_end()) + PROBE_BYTES;
	else
		stack.high = page_of(address - 1) + PROBE_BYTES;
	return stack;
}

size_t unwind_stack(const struct unwind_caller *caller, uint64_t *frames, uintptr_t *stack_pointers,
		    size_t max_depth)
{
	if (unlikely(!self.stack_high))
		find_own_stack();

	struct unwind_caller at = *caller;
	struct stack_extent stack = first_extent(at.stack_pointer);
	size_t depth = 0;

	at.code &= MACHINE_CODE_MASK;
	for (size_t own = 0; is_own(at.code); own++) {
		if (own == MAX_OWN_FRAMES || !step(&at, &stack))
			return 0;
	}
	/* A hook has a frame further out, if the allocator's new called malloc. */
	do {
		frames[depth] = at.code;
		if (unlikely(stack_pointers))
			stack_pointers[depth] = at.stack_pointer;
		depth += !is_own(at.code);
	} while (depth < max_depth && step(&at, &stack));
	learn_own_stack(&stack);
	return depth;
}
