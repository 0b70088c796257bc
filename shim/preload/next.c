#include "preload/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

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
static bool sanitized;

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

static bool is_mallocs(const void *function)
{
	return next_same_module(function, found.malloc);
}

static void find_allocator(void)
{
	found.malloc = next_find("malloc");
	found.free = next_find("free");
	found.realloc = next_find("realloc");
	found.calloc = next_find("calloc");
	found.posix_memalign = next_find("posix_memalign");
	found.aligned_alloc = next_find("aligned_alloc");
	found.memalign = next_find("memalign");
	found.valloc = next_find("valloc");
	found.pvalloc = next_find("pvalloc");
	found.mixed = !is_mallocs(found.posix_memalign) || !is_mallocs(found.aligned_alloc) ||
		      !is_mallocs(found.memalign);
	found.mallocx = next_find("mallocx");
	if (found.mallocx) {
		found.rallocx = next_find("rallocx");
		found.xallocx = next_find("xallocx");
		found.dallocx = next_find("dallocx");
		found.sdallocx = next_find("sdallocx");
		found.mixed_mallocx = !is_mallocs(found.mallocx);
	}
}

/* The dense forms rest on how an allocator places its blocks, so only for one that is known. */
static enum layout_form choose_form(void)
{
	if (!is_mallocs(found.calloc) || !is_mallocs(found.realloc) || !is_mallocs(found.free))
		return LAYOUT_PLANES;
	if (is_mallocs(next_find("gnu_get_libc_version")))
		return LAYOUT_FLAT;
	if (is_mallocs(found.mallocx) && is_mallocs(next_find("mallctlbymib"))) {
		size_t (*nallocx)(size_t bytes, int flags) = next_find("nallocx");

		if (is_mallocs(nallocx) && rows_learn_classes(nallocx))
			return LAYOUT_ROWS;
	}
	return LAYOUT_PLANES;
}

static bool is_bypassed(void)
{
	void *first = dlsym(RTLD_DEFAULT, "malloc");
	const ElfW(Sym) *symbol = NULL;
	Dl_info where;

	if (next_same_module(first, &next))
		return false;
	/* An executable that only takes the address of malloc lists a stub for it. */
	return !dladdr1(first, &where, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
	       symbol->st_shndx != SHN_UNDEF;
}

/*
 * A sanitizer's runtime allocates while it starts, when most of libc's functions lead into its
 * unset pointers, and would later take the shim's stores for races. So the shim only forwards.
 */
bool life_before_start(void)
{
	find_allocator();
	sanitized = next_find_beside(found.malloc, "__sanitizer_get_allocated_size");
	kernel_use_clock(next_find_beside(next_find("gnu_get_libc_version"), "clock_gettime"));
	settings.form = choose_form();
	settings.next_malloc = (uintptr_t)found.malloc;
	settings.flags = FORMAT_PRELOADED | (is_bypassed() ? FORMAT_BYPASSED : 0);
	exec_find_next();
	hooks_find_next();
	operators_find_next(sanitized || settings.flags & FORMAT_BYPASSED);
	return !sanitized;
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
	next = chosen;
}

/* A program that never allocates has a segment too. */
__attribute__((constructor)) static void start(void)
{
	int saved = errno;

	if (!life_ready() && sanitized) {
		launcher_configure(life_getenv(HANDOFF_ENV));
		launcher_send_segment(-1, ENOTSUP);
	}
	errno = saved;
}

/* Without this, AddressSanitizer refuses to run behind the shim. A program's own defaults win. */
EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
