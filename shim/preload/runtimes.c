/*
 * runtimes: keeps sizes exact through the operator new of a C++ runtime, such as libstdc++.
 *
 * Those operators call malloc and free, where the shim counts them. But new turns a size of 0 into
 * 1, and the aligned new rounds up to the alignment. So these two are hooked, to say what the
 * program asked for, and every other form calls one of them. A hook ends in a jump to the real one.
 *
 * A process may have several runtimes, as plug-ins can link their own, so each gets its own hooks.
 */
#include "core/track.h"
#include "preload/loader.h"

/* In a runtime beyond these, the sizes are counted as it rounds them. */
#define EACH_RUNTIME(each)                                                                         \
	each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9) each(10)   \
		each(11) each(12) each(13) each(14) each(15)

enum { PLAIN, ALIGNED, HOOKS_EACH, MAX_RUNTIMES = 16 };

typedef void *runtime_new(size_t bytes, size_t alignment);

static struct redirect runtimes[MAX_RUNTIMES][HOOKS_EACH];

OUTLINED static void *new_rounded(size_t bytes, size_t alignment, runtime_new *real)
{
	track_expect_rounded(bytes, alignment);
	return real(bytes, alignment);
}

HOT_INLINE void *new_through(size_t bytes, size_t alignment, runtime_new *real)
{
	if (unlikely(bytes == 0 || bytes & (alignment - 1)))
		return new_rounded(bytes, alignment, real);
	return real(bytes, alignment);
}

#define DEFINE_HOOKS(n)                                                                            \
	static void *new_plain_##n(size_t bytes)                                                   \
	{                                                                                          \
		return new_through(bytes, 1, runtimes[n][PLAIN].from);                             \
	}                                                                                          \
	static void *new_aligned_##n(size_t bytes, size_t alignment)                               \
	{                                                                                          \
		return new_through(bytes, alignment, runtimes[n][ALIGNED].from);                   \
	}
#define LIST_HOOKS(n) { new_plain_##n, new_aligned_##n },

EACH_RUNTIME(DEFINE_HOOKS)

static void *const hooks[MAX_RUNTIMES][HOOKS_EACH] = { EACH_RUNTIME(LIST_HOOKS) };

static int holds(struct dl_phdr_info *module, size_t bytes, void *address)
{
	(void)bytes;
	return redirect_header_at(module, PT_LOAD, address) != NULL;
}

/* An entry is free once its runtime is unloaded, and the new module may lie where that one did. */
static bool is_free(const struct redirect *entry, const struct dl_phdr_info *module)
{
	return !entry->from || redirect_header_at(module, PT_LOAD, entry->from) ||
	       !dl_iterate_phdr(holds, entry->from);
}

bool runtimes_hook(const struct dl_phdr_info *module)
{
	static const char *const names[HOOKS_EACH] = { "_Znwm", "_ZnwmSt11align_val_t" };
	const struct link_map map = redirect_link_map(module);

	/* The operator of a module that is hooked already lies outside it. */
	if (!symbols_entry(&map, "_ZSt15get_new_handlerv") ||
	    !redirect_header_at(module, PT_LOAD, symbols_address(&map, names[PLAIN])))
		return false;
	for (size_t n = 0; n < MAX_RUNTIMES; n++) {
		if (!is_free(&runtimes[n][PLAIN], module))
			continue;
		for (size_t form = 0; form < HOOKS_EACH; form++)
			runtimes[n][form] =
				(struct redirect){ names[form], symbols_address(&map, names[form]),
						   hooks[n][form] };
		redirect_definitions(module, runtimes[n], HOOKS_EACH);
		return true;
	}
	return false;
}

void runtimes_repoint(const struct dl_phdr_info *module)
{
	redirect_references(module, (const struct redirect *)runtimes, MAX_RUNTIMES * HOOKS_EACH);
}
