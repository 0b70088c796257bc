/*
 * operators: hooks on the allocator's own new and delete, and on C23's sized frees.
 *
 * jemalloc, tcmalloc and mimalloc define these, and most do not go through malloc and free. Each
 * hook counts the block and calls the real function, which alone deals with new_handler, bad_alloc
 * and the allocator's options. Where the real one does call the shim, the block counts only once.
 */
#include <unwind.h>

#include "preload/entry.h"
#include "preload/loader.h"

/* Each form, its symbol, and for new whether its second argument is an alignment. */
/* clang-format off */
#define EACH_NEW(each)                                                                             \
	each(new_one, "_Znwm", false)                                                              \
	each(new_array, "_Znam", false)                                                            \
	each(new_one_nothrow, "_ZnwmRKSt9nothrow_t", false)                                        \
	each(new_array_nothrow, "_ZnamRKSt9nothrow_t", false)                                      \
	each(new_one_aligned, "_ZnwmSt11align_val_t", true)                                        \
	each(new_array_aligned, "_ZnamSt11align_val_t", true)                                      \
	each(new_one_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t", true)                  \
	each(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t", true)

#define EACH_DELETE(each)                                                                          \
	each(delete_one, "_ZdlPv")                                                                 \
	each(delete_array, "_ZdaPv")                                                               \
	each(delete_one_sized, "_ZdlPvm")                                                          \
	each(delete_array_sized, "_ZdaPvm")                                                        \
	each(delete_one_nothrow, "_ZdlPvRKSt9nothrow_t")                                           \
	each(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t")                                         \
	each(delete_one_aligned, "_ZdlPvSt11align_val_t")                                          \
	each(delete_array_aligned, "_ZdaPvSt11align_val_t")                                        \
	each(delete_one_sized_aligned, "_ZdlPvmSt11align_val_t")                                   \
	each(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t")                                 \
	each(delete_one_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t")                    \
	each(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t")                  \
	each(c23_free_sized, "free_sized")                                                         \
	each(c23_free_aligned_sized, "free_aligned_sized")
/* clang-format on */

/* Every argument is one word, so one type serves all forms, which ignore the words they lack. */
typedef uintptr_t word;
typedef void *new_function(size_t bytes, word second, word third);

struct delete_form;
typedef void delete_function(void *block, word second, word third, struct delete_form *form);

struct delete_form {
	delete_function *route; /* delete_carefully(), or the one that it chose */
	delete_function *real;
};

/* A call of new that has not returned yet. */
struct new_attempt {
	struct unwind_caller caller;
	size_t bytes;
};

/*
 * A failed new throws, so the hook never sees it return. But the C++ unwinder calls the personality
 * routine of each frame that the exception passes, and this is the one of new_by()'s frames.
 */
__attribute__((used)) static _Unwind_Reason_Code new_has_thrown(void)
{
	const struct new_attempt *attempt = self.new_attempt;

	if (attempt)
		track_failure(&attempt->caller, attempt->bytes);
	return _URC_CONTINUE_UNWIND;
}

/* The real new called the shim: either for this block, or in a new_handler or a signal handler. */
OUTLINED static void *count_unless_counted(void *block, size_t bytes, size_t span)
{
	/* Light mode knows too few blocks to tell which, and takes it to be for this one. */
	return !block || settings.light || track_is_mallocs(block)
		       ? block
		       : entry_aligned(block, bytes, span);
}

HOT_INLINE void *new_by(bool aligned, size_t bytes, word second, word third, new_function *real)
{
	const struct new_attempt attempt = { UNWIND_CALLER(), bytes };
	uint64_t calls = ++self.calls;

	/* 0x1b: the routine's address is stored in four bytes, relative to the table. */
	__asm__(".cfi_personality 0x1b, new_has_thrown");
	self.new_attempt = &attempt;

	void *block = real(bytes, second, third);
	size_t span = aligned ? next_span(bytes, second, false) : bytes;

	self_anew.new_attempt = NULL;
	if (unlikely(self_anew.calls != calls))
		return count_unless_counted(block, bytes, span);
	return aligned ? entry_aligned(block, bytes, span) : entry_allocated(block, bytes);
}

OUTLINED HOT static void *new_plain(size_t bytes, word second, word third, new_function *real)
{
	return new_by(false, bytes, second, third, real);
}

OUTLINED static void *new_aligned(size_t bytes, word second, word third, new_function *real)
{
	return new_by(true, bytes, second, third, real);
}

/* Whether jemalloc's plain forms of new are known not to call the shim. All do, or none does. */
static bool new_is_direct;

OUTLINED static void *new_and_learn(size_t bytes, word second, word third, new_function *real)
{
	uint64_t calls = self.calls;
	void *block = new_plain(bytes, second, third, real);

	if (block && !load_relaxed(&new_is_direct) && self.calls == calls + 1)
		store_relaxed(&new_is_direct, true);
	return block;
}

HOT_INLINE void *new_lightly(size_t bytes, word second, word third, new_function *real)
{
	if (likely(load_relaxed(&new_is_direct) && entry_allocates_lightly(bytes)))
		return real(bytes, second, third);
	return new_and_learn(bytes, second, third, real);
}

OUTLINED static void delete_slowly(void *block, word second, word third, struct delete_form *form,
				   enum track_step step)
{
	if (entry_freeing_slowly(block, step)) {
		self.calls++;
		form->real(block, second, third, form);
	}
}

/* For a form that is known to call the shim, which counts the block. The audit sees two calls. */
HOT static void delete_by_free(void *block, word second, word third, struct delete_form *form)
{
	self.calls++;
	form->real(block, second, third, form);
}

/* For a form that is known not to call the shim. */
HOT static void delete_directly(void *block, word second, word third, struct delete_form *form)
{
	enum track_step step = entry_freeing(block);

	if (unlikely(step != TRACK_DONE) && block) {
		delete_slowly(block, second, third, form, step);
		return;
	}
	self.calls++;
	form->real(block, second, third, form);
}

/* The same in light mode. */
HOT static void delete_lightly(void *block, word second, word third, struct delete_form *form)
{
	(entry_frees_lightly(block) ? form->real : delete_directly)(block, second, third, form);
}

/*
 * For a form that may pass the block on to free() or sdallocx(), which must then not count it as
 * unknown. Each of jemalloc's forms does so always or never, so one call shows which route it can
 * take from then on. For other allocators that is not known, and every call comes here.
 */
static void delete_carefully(void *block, word second, word third, struct delete_form *form)
{
	if (block && !entry_freeing_slowly(block, entry_freeing(block)))
		return;

	bool nested = next_begin();

	self.forwarding = true;
	self.freed_inside = NULL;
	form->real(block, second, third, form);
	next_end(nested);
	if (block && settings.form == LAYOUT_ROWS)
		store_relaxed(&form->route, self.freed_inside == block ? delete_by_free
					    : settings.light	       ? delete_lightly
								       : delete_directly);
}

#define DEFINE_NEW(name, symbol, aligned)                                                          \
	static new_function *name##_real;                                                          \
	static void *name(size_t bytes, word second, word third)                                   \
	{                                                                                          \
		return ((aligned) ? new_aligned : new_plain)(bytes, second, third, name##_real);   \
	}                                                                                          \
	static void *name##_light(size_t bytes, word second, word third)                           \
	{                                                                                          \
		return new_lightly(bytes, second, third, name##_real);                             \
	}

#define DEFINE_DELETE(name, symbol)                                                                \
	static struct delete_form name##_form = { .route = delete_carefully };                     \
	static void name(void *block, word second, word third)                                     \
	{                                                                                          \
		load_relaxed (&name##_form.route)(block, second, third, &name##_form);             \
	}

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)

#define HOOK_NEW(name, symbol, aligned)                                                            \
	name##_real = loader_hook(allocator, symbol, light && !(aligned) ? name##_light : (name));
#define HOOK_DELETE(name, symbol) name##_form.real = loader_hook(allocator, symbol, name);

void operators_hook(const struct link_map *allocator, bool light)
{
	EACH_NEW(HOOK_NEW)
	EACH_DELETE(HOOK_DELETE)
}
