#include "preload/next.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/light.h"
#include "preload/injected.h"
#include "preload/interpreter.h"
#include "preload/loader.h"
#include "state/launcher.h"

enum { EARLY_BYTES = 32 * 1024, EARLY_HEADER_BYTES = 16 };

static void *first_malloc(size_t bytes);
static void first_free(void *block);
static void *first_calloc(size_t count, size_t bytes);
static void *first_realloc(void *block, size_t bytes);

struct next next = {
	.malloc = first_malloc, .free = first_free, .calloc = first_calloc, .realloc = first_realloc
};

static struct next found;
static const struct link_map *allocator; /* the module of the next malloc */
static int refusal; /* why the shim only forwards, as the launcher is told; else 0 */

static _Alignas(EARLY_HEADER_BYTES) char early[EARLY_BYTES];
static size_t early_used;

bool next_is_early(const void *block)
{
	return (uintptr_t)block - (uintptr_t)early < sizeof(early);
}

/* Each block follows its size. No byte is used twice, so all are zero. */
static void *early_alloc(size_t bytes)
{
	size_t total = EARLY_HEADER_BYTES + round_up(bytes ? bytes : 1, EARLY_HEADER_BYTES);
	size_t end = bytes < sizeof(early) ? add_relaxed(&early_used, total) : SIZE_MAX;

	if (end <= sizeof(early)) {
		memcpy(early + end - total, &bytes, sizeof(bytes));
		return early + end - total + EARLY_HEADER_BYTES;
	}
	if (found.calloc)
		return found.calloc(1, bytes);
	errno = ENOMEM;
	return NULL;
}

void *next_move_early(void *block, size_t bytes)
{
	void *moved = malloc(bytes);
	size_t old_bytes;

	memcpy(&old_bytes, (char *)block - EARLY_HEADER_BYTES, sizeof(old_bytes));
	if (moved)
		memcpy(moved, block, old_bytes < bytes ? old_bytes : bytes);
	return moved;
}

/* Starts the shim, unless this call comes from its start. */
static bool started(void)
{
	life_ready();
	return load_acquire(&next.malloc) != first_malloc;
}

static void *first_malloc(size_t bytes)
{
	return started() ? next.malloc(bytes) : early_alloc(bytes);
}

static void first_free(void *block)
{
	if (started())
		next.free(block);
	else if (found.free)
		found.free(block);
}

static void *first_calloc(size_t count, size_t bytes)
{
	size_t total;

	if (started())
		return next.calloc(count, bytes);
	return early_alloc(__builtin_mul_overflow(count, bytes, &total) ? SIZE_MAX : total);
}

static void *first_realloc(void *block, size_t bytes)
{
	if (started())
		return next.realloc(block, bytes);
	return block && found.realloc ? found.realloc(block, bytes) : early_alloc(bytes);
}

/* An allocator that the shim does not know may build one entry point on another. */
static void *guarded_malloc(size_t bytes)
{
	bool nested = self.forwarding;

	self.forwarding = true;

	void *block = found.malloc(bytes);

	self.forwarding = nested;
	return block;
}

static void guarded_free(void *block)
{
	bool nested = self.forwarding;

	self.forwarding = true;
	found.free(block);
	self.forwarding = nested;
}

static void *guarded_calloc(size_t count, size_t bytes)
{
	bool nested = self.forwarding;

	self.forwarding = true;

	void *block = found.calloc(count, bytes);

	self.forwarding = nested;
	return block;
}

static void *guarded_realloc(void *old, size_t bytes)
{
	bool nested = self.forwarding;

	self.forwarding = true;

	void *block = found.realloc(old, bytes);

	self.forwarding = nested;
	return block;
}

/*
 * A program may call free() through an address that it copied before the shim was injected. Light
 * mode would keep the samples of those blocks for ever, so each new block is looked for among them.
 */
static struct next unchecked;

HOT_INLINE void *checked(void *block)
{
	return unlikely(filter_may_have(block)) ? light_retire(block) : block;
}

static void *checked_malloc(size_t bytes)
{
	return checked(unchecked.malloc(bytes));
}

static void *checked_calloc(size_t count, size_t bytes)
{
	return checked(unchecked.calloc(count, bytes));
}

/* An injected shim comes last, and stands in front of the first definition. */
const struct link_map *next_definer(const char *name)
{
	const struct link_map *shim = symbols_shim();

	if (settings.flags & FORMAT_INJECTED) {
		const struct link_map *first = symbols_definer(symbols_executable(), name);

		return first == shim ? NULL : first;
	}
	return symbols_definer(shim ? shim->l_next : NULL, name);
}

void *next_find(const char *name)
{
	return symbols_address(next_definer(name), name);
}

bool next_has_own_reallocarray(void)
{
	return found.reallocarray;
}

static bool is_mallocs(const char *name)
{
	return next_definer(name) == allocator;
}

static void find_allocator(void)
{
	allocator = next_definer("malloc");
	found.malloc = next_find("malloc");
	found.free = next_find("free");
	found.realloc = next_find("realloc");
	found.calloc = next_find("calloc");
	found.posix_memalign = next_find("posix_memalign");
	found.aligned_alloc = next_find("aligned_alloc");
	found.memalign = next_find("memalign");
	found.valloc = next_find("valloc");
	found.pvalloc = next_find("pvalloc");
	found.mixed = !is_mallocs("posix_memalign") || !is_mallocs("aligned_alloc") ||
		      !is_mallocs("memalign");
	found.mixed_mallocx = !is_mallocs("mallocx");
	if (next_definer("reallocarray") != next_definer("gnu_get_libc_version"))
		found.reallocarray = next_find("reallocarray");
}

/* The dense forms rest on how an allocator places its blocks, so only for one that is known. */
static enum layout_form choose_form(void)
{
	if (!is_mallocs("calloc") || !is_mallocs("realloc") || !is_mallocs("free"))
		return LAYOUT_PLANES;
	if (is_mallocs("gnu_get_libc_version"))
		return LAYOUT_FLAT;
	if (is_mallocs("mallocx") && is_mallocs("mallctlbymib") && is_mallocs("nallocx") &&
	    rows_learn_classes(next_find("nallocx")))
		return LAYOUT_ROWS;
	return LAYOUT_PLANES;
}

/*
 * Valgrind diverts calls at the very address of the shim's functions. A call of free() that is not
 * counted shows that. Before the allocator is found, this one goes no further than the shim.
 */
static bool is_intercepted(void)
{
	void (*own_free)(void *block) = symbols_address(symbols_shim(), "free");
	uint64_t calls = self.calls;

	if (!own_free)
		return false;
	own_free(NULL);

	bool counted = self.calls != calls;

	self.calls = calls;
	return !counted;
}

/*
 * A sanitizer's runtime allocates while it starts, when most of libc's functions lead into its
 * unset pointers, and would later take the shim's stores for races. So the shim only forwards.
 */
bool life_before_start(void)
{
	const struct link_map *glibc = next_definer("gnu_get_libc_version");
	bool injected = settings.flags & FORMAT_INJECTED;
	bool bypassed =
		!injected && symbols_definer(symbols_executable(), "malloc") != symbols_shim();

	if (is_intercepted())
		refusal = HANDOFF_INTERCEPTED;
	find_allocator();
	if (symbols_entry(allocator, "__sanitizer_get_allocated_size"))
		refusal = HANDOFF_SANITIZED;
	kernel_use_clock(symbols_address(glibc, "clock_gettime"));
	settings.form = choose_form();
	/* glibc's chunks also hold their size. */
	if (settings.form != LAYOUT_PLANES)
		light_measure(0, symbols_address(allocator, "malloc_usable_size"),
			      settings.form == LAYOUT_FLAT ? sizeof(size_t) : 0);
	settings.next_malloc = (uintptr_t)found.malloc;
	settings.flags |= FORMAT_PRELOADED | (bypassed ? FORMAT_BYPASSED : 0);
	exec_find_next();
	hooks_find_next();
	mappings_find_next();
	syscalls_find_next();
	if (refusal)
		return false;

	/* Only jemalloc is known well enough for the hooks that end in a jump. */
	bool light = settings.form == LAYOUT_ROWS && life_wants_light();

	if (injected)
		injected_hook_exports(true);
	/* By the time of an injection, another module's mallocx may be one that can be unloaded. */
	if (!injected || !found.mixed_mallocx)
		mallocx_hook(next_definer("mallocx"), light);
	/* glibc's own sized frees call free(). */
	if (!bypassed && allocator != glibc) {
		operators_hook(allocator, light);
		strings_hook(allocator, glibc);
	}
	if (!loader_start())
		settings.flags |= FORMAT_UNHOOKED;
	return true;
}

void life_after_start(void)
{
	struct next chosen = found;

	if (settings.form == LAYOUT_PLANES) {
		chosen.malloc = guarded_malloc;
		chosen.free = guarded_free;
		chosen.calloc = guarded_calloc;
		chosen.realloc = guarded_realloc;
	}
	if (settings.flags & FORMAT_INJECTED && settings.light) {
		unchecked = chosen;
		chosen.malloc = checked_malloc;
		chosen.calloc = checked_calloc;
	}
	next = chosen;
	/* An early block must never reach the allocator's free. */
	if (settings.light)
		filter_add_range(early, sizeof(early));
}

/*
 * A sanitizer judges a block by who called malloc. With the shim between them, it would report the
 * loader's blocks as leaks, and suppressions would not match. So the exports are taken out, as an
 * injected shim's hooks are.
 */
void next_leave_to_sanitizer(void)
{
	static bool left;

	if (refusal != HANDOFF_SANITIZED || early_used || !change(&left, false, true))
		return;
	injected_hook_exports(false);
	loader_set_hooks(false);
}

/* A program that never allocates has a segment too. */
__attribute__((constructor)) static void start(void)
{
	int saved = errno;

	if (injected_by_name())
		return;
	if (!life_ready() && refusal) {
		launcher_configure(life_getenv(HANDOFF_ENV));
		launcher_send_segment(-1, refusal);
	}
	/* An executable built with -pg takes the calls of __gmon_start__ for itself. */
	loader_repoint();
	next_leave_to_sanitizer();
	interpreter_find(NULL);
	errno = saved;
}

/* Without this, AddressSanitizer refuses to run behind the shim. A program's own defaults win. */
EXPORT const char *hidden_asan_options(void);
__asm__(".symver hidden_asan_options, __asan_default_options@ACCOUNTD_HIDDEN");

const char *hidden_asan_options(void)
{
	return "verify_asan_link_order=0";
}
