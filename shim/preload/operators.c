/*
 * operators: C++'s new and delete, with no dependence on a C++ runtime.
 *
 * An allocator's own operators bypass its malloc, and the runtime's round the size, so the shim
 * replaces both. As the standard asks, only the plain and the aligned forms reach malloc, and the
 * rest call those through the PLT. An operator that a library has replaced stays in charge.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "preload/next.h"

enum form {
	NEW,
	NEW_ARRAY,
	NEW_ALIGNED,
	NEW_ARRAY_ALIGNED,
	NEW_NOTHROW,
	NEW_ARRAY_NOTHROW,
	NEW_ALIGNED_NOTHROW,
	NEW_ARRAY_ALIGNED_NOTHROW,
	DELETE,
	DELETE_SIZED,
	DELETE_NOTHROW,
	DELETE_ARRAY,
	DELETE_ARRAY_SIZED,
	DELETE_ARRAY_NOTHROW,
	DELETE_ALIGNED,
	DELETE_ALIGNED_SIZED,
	DELETE_ALIGNED_NOTHROW,
	DELETE_ARRAY_ALIGNED,
	DELETE_ARRAY_ALIGNED_SIZED,
	DELETE_ARRAY_ALIGNED_NOTHROW,
	FORMS,
};

static const char *const symbols[FORMS] = {
	[NEW] = "_Znwm",
	[NEW_ARRAY] = "_Znam",
	[NEW_ALIGNED] = "_ZnwmSt11align_val_t",
	[NEW_ARRAY_ALIGNED] = "_ZnamSt11align_val_t",
	[NEW_NOTHROW] = "_ZnwmRKSt9nothrow_t",
	[NEW_ARRAY_NOTHROW] = "_ZnamRKSt9nothrow_t",
	[NEW_ALIGNED_NOTHROW] = "_ZnwmSt11align_val_tRKSt9nothrow_t",
	[NEW_ARRAY_ALIGNED_NOTHROW] = "_ZnamSt11align_val_tRKSt9nothrow_t",
	[DELETE] = "_ZdlPv",
	[DELETE_SIZED] = "_ZdlPvm",
	[DELETE_NOTHROW] = "_ZdlPvRKSt9nothrow_t",
	[DELETE_ARRAY] = "_ZdaPv",
	[DELETE_ARRAY_SIZED] = "_ZdaPvm",
	[DELETE_ARRAY_NOTHROW] = "_ZdaPvRKSt9nothrow_t",
	[DELETE_ALIGNED] = "_ZdlPvSt11align_val_t",
	[DELETE_ALIGNED_SIZED] = "_ZdlPvmSt11align_val_t",
	[DELETE_ALIGNED_NOTHROW] = "_ZdlPvSt11align_val_tRKSt9nothrow_t",
	[DELETE_ARRAY_ALIGNED] = "_ZdaPvSt11align_val_t",
	[DELETE_ARRAY_ALIGNED_SIZED] = "_ZdaPvmSt11align_val_t",
	[DELETE_ARRAY_ALIGNED_NOTHROW] = "_ZdaPvSt11align_val_tRKSt9nothrow_t",
};

#define GET_NEW_HANDLER "_ZSt15get_new_handlerv"
#define THROW_BAD_ALLOC "_ZSt17__throw_bad_allocv"

/* Every argument is one word, so one type serves all forms, which ignore those they lack. */
typedef uintptr_t word;
typedef void *new_function(size_t bytes, word second, word third);
typedef void delete_function(void *block, word second, word third);

EXPORT new_function _Znwm, _Znam, _ZnwmSt11align_val_t, _ZnamSt11align_val_t, _ZnwmRKSt9nothrow_t,
	_ZnamRKSt9nothrow_t, _ZnwmSt11align_val_tRKSt9nothrow_t, _ZnamSt11align_val_tRKSt9nothrow_t;
EXPORT delete_function _ZdlPv, _ZdlPvm, _ZdlPvRKSt9nothrow_t, _ZdaPv, _ZdaPvm, _ZdaPvRKSt9nothrow_t,
	_ZdlPvSt11align_val_t, _ZdlPvmSt11align_val_t, _ZdlPvSt11align_val_tRKSt9nothrow_t,
	_ZdaPvSt11align_val_t, _ZdaPvmSt11align_val_t, _ZdaPvSt11align_val_tRKSt9nothrow_t;

/* Where a form goes instead of the shim's own code; mostly NULL. */
static void *replaced[FORMS];

/* Whether the program has replaced a form of new, which the nothrow forms must then call. */
static bool new_is_replaced;

/* From a runtime that the program began with. Asking the loader later would take its lock. */
static void *catching[FORMS], *get_new_handler, *throw_bad_alloc;

void operators_find_next(bool only_forward)
{
	void *runtime = next_find(GET_NEW_HANDLER);
	const void *allocator = (const void *)settings.next_malloc;

	get_new_handler = runtime ? dlsym(RTLD_DEFAULT, GET_NEW_HANDLER) : NULL;
	throw_bad_alloc = runtime ? next_find_beside(runtime, THROW_BAD_ALLOC) : NULL;
	for (enum form form = 0; form < FORMS; form++) {
		void *function = next_find(symbols[form]);

		if (only_forward || (!next_same_module(function, runtime) &&
				     !next_same_module(function, allocator)))
			replaced[form] = function;
		if (runtime && form >= NEW_NOTHROW && form < DELETE)
			catching[form] = next_find_beside(runtime, symbols[form]);
	}
	new_is_replaced = replaced[NEW] || replaced[NEW_ARRAY] || replaced[NEW_ALIGNED] ||
			  replaced[NEW_ARRAY_ALIGNED] || !next_same_module(_Znwm, replaced) ||
			  !next_same_module(_Znam, replaced) ||
			  !next_same_module(_ZnwmSt11align_val_t, replaced) ||
			  !next_same_module(_ZnamSt11align_val_t, replaced);
}

/* Looks in the module that holds an address, and in those that it needs. */
static void *find_from(const void *address, const char *name)
{
	Dl_info where;
	void *module = address && dladdr(address, &where)
			       ? dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
			       : NULL;
	void *found = module ? dlsym(module, name) : NULL;

	if (module)
		dlclose(module);
	return found;
}

/* A runtime that came with a plug-in is not in the global scope. */
static void *find_in_runtime(const char *name)
{
	static const char *const runtimes[] = { "libstdc++.so.6", "libc++.so.1" };
	void *found = dlsym(RTLD_DEFAULT, name);

	for (size_t i = 0; !found && i < COUNT_OF(runtimes); i++) {
		void *module = dlopen(runtimes[i], RTLD_LAZY | RTLD_NOLOAD);

		if (module) {
			found = dlsym(module, name);
			dlclose(module);
		}
	}
	return found;
}

/* A function of the runtime: the one found at the start, or else the nearest to the caller. */
static void *find_for(const void *caller, void *known, const char *name)
{
	void *found = known ? known : find_in_runtime(name);

	return found ? found : find_from(caller, name);
}

HOT_INLINE void *allocate(size_t bytes, size_t alignment)
{
	return alignment ? aligned_alloc(alignment, bytes) : malloc(bytes);
}

/* The exception passes through the shim's frames, which hold nothing by then. */
OUTLINED static void *retry_or_throw(size_t bytes, size_t alignment, const void *caller)
{
	void (*(*get_handler)(void))(void) = find_for(caller, get_new_handler, GET_NEW_HANDLER);
	void (*handler)(void);
	void *block = bytes ? NULL : allocate(1, alignment);

	while (!block && get_handler && (handler = get_handler())) {
		handler();
		block = allocate(bytes ? bytes : 1, alignment);
	}
	if (block)
		return block;

	void (*throw_it)(void) = find_for(caller, throw_bad_alloc, THROW_BAD_ALLOC);

	if (throw_it)
		throw_it();
	/* As does a runtime that was built without exceptions. */
	abort();
}

HOT_INLINE void *new_or_throw(enum form form, size_t bytes, size_t alignment)
{
	life_ready();
	if (unlikely(replaced[form]))
		return ((new_function *)replaced[form])(bytes, alignment, 0);

	void *block = allocate(bytes, alignment);

	return likely(block) ? block
			     : retry_or_throw(bytes, alignment, __builtin_return_address(0));
}

/* C cannot catch, so the runtime's own nothrow form calls the throwing one when it must. */
OUTLINED static void *new_or_null(enum form form, size_t bytes, word second, word third)
{
	bool aligned = form == NEW_ALIGNED_NOTHROW || form == NEW_ARRAY_ALIGNED_NOTHROW;

	life_ready();
	if (replaced[form])
		return ((new_function *)replaced[form])(bytes, second, third);

	void *block = new_is_replaced ? NULL : allocate(bytes, aligned ? second : 0);

	if (block)
		return block;

	new_function *function = load_relaxed(&catching[form]);

	if (!function)
		function = find_from(find_in_runtime(GET_NEW_HANDLER), symbols[form]);
	if (function && !next_same_module(function, replaced)) {
		store_relaxed(&catching[form], function);
		return function(bytes, second, third);
	}
	if (!new_is_replaced)
		return NULL;
	if (form == NEW_NOTHROW || form == NEW_ARRAY_NOTHROW)
		return (form == NEW_NOTHROW ? _Znwm : _Znam)(bytes, 0, 0);
	return (form == NEW_ALIGNED_NOTHROW ? _ZnwmSt11align_val_t
					    : _ZnamSt11align_val_t)(bytes, second, 0);
}

HOT_INLINE void *new_by(enum form form, new_function *simpler, size_t bytes, word alignment)
{
	life_ready();
	return (unlikely(replaced[form]) ? (new_function *)replaced[form] : simpler)(bytes,
										     alignment, 0);
}

HOT_INLINE void delete_now(enum form form, void *block, word alignment)
{
	if (unlikely(replaced[form]))
		((delete_function *)replaced[form])(block, alignment, 0);
	else
		free(block);
}

/* The simpler form takes the alignment, if there is one, as its second argument. */
HOT_INLINE void delete_by(enum form form, delete_function *simpler, word alignment, void *block,
			  word second, word third)
{
	if (unlikely(replaced[form]))
		((delete_function *)replaced[form])(block, second, third);
	else
		simpler(block, alignment, 0);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

void *_Znwm(size_t bytes, word none, word none2)
{
	return new_or_throw(NEW, bytes, 0);
}

void *_ZnwmSt11align_val_t(size_t bytes, word alignment, word none)
{
	return new_or_throw(NEW_ALIGNED, bytes, alignment);
}

void *_Znam(size_t bytes, word none, word none2)
{
	return new_by(NEW_ARRAY, _Znwm, bytes, 0);
}

void *_ZnamSt11align_val_t(size_t bytes, word alignment, word none)
{
	return new_by(NEW_ARRAY_ALIGNED, _ZnwmSt11align_val_t, bytes, alignment);
}

void *_ZnwmRKSt9nothrow_t(size_t bytes, word tag, word none)
{
	return new_or_null(NEW_NOTHROW, bytes, tag, 0);
}

void *_ZnamRKSt9nothrow_t(size_t bytes, word tag, word none)
{
	return new_or_null(NEW_ARRAY_NOTHROW, bytes, tag, 0);
}

void *_ZnwmSt11align_val_tRKSt9nothrow_t(size_t bytes, word alignment, word tag)
{
	return new_or_null(NEW_ALIGNED_NOTHROW, bytes, alignment, tag);
}

void *_ZnamSt11align_val_tRKSt9nothrow_t(size_t bytes, word alignment, word tag)
{
	return new_or_null(NEW_ARRAY_ALIGNED_NOTHROW, bytes, alignment, tag);
}

void _ZdlPv(void *block, word none, word none2)
{
	delete_now(DELETE, block, 0);
}

void _ZdlPvSt11align_val_t(void *block, word alignment, word none)
{
	delete_now(DELETE_ALIGNED, block, alignment);
}

void _ZdlPvm(void *block, word bytes, word none)
{
	delete_by(DELETE_SIZED, _ZdlPv, 0, block, bytes, 0);
}

void _ZdlPvRKSt9nothrow_t(void *block, word tag, word none)
{
	delete_by(DELETE_NOTHROW, _ZdlPv, 0, block, tag, 0);
}

void _ZdaPv(void *block, word none, word none2)
{
	delete_by(DELETE_ARRAY, _ZdlPv, 0, block, 0, 0);
}

void _ZdaPvm(void *block, word bytes, word none)
{
	delete_by(DELETE_ARRAY_SIZED, _ZdaPv, 0, block, bytes, 0);
}

void _ZdaPvRKSt9nothrow_t(void *block, word tag, word none)
{
	delete_by(DELETE_ARRAY_NOTHROW, _ZdaPv, 0, block, tag, 0);
}

void _ZdlPvmSt11align_val_t(void *block, word bytes, word alignment)
{
	delete_by(DELETE_ALIGNED_SIZED, _ZdlPvSt11align_val_t, alignment, block, bytes, alignment);
}

void _ZdlPvSt11align_val_tRKSt9nothrow_t(void *block, word alignment, word tag)
{
	delete_by(DELETE_ALIGNED_NOTHROW, _ZdlPvSt11align_val_t, alignment, block, alignment, tag);
}

void _ZdaPvSt11align_val_t(void *block, word alignment, word none)
{
	delete_by(DELETE_ARRAY_ALIGNED, _ZdlPvSt11align_val_t, alignment, block, alignment, 0);
}

void _ZdaPvmSt11align_val_t(void *block, word bytes, word alignment)
{
	delete_by(DELETE_ARRAY_ALIGNED_SIZED, _ZdaPvSt11align_val_t, alignment, block, bytes,
		  alignment);
}

void _ZdaPvSt11align_val_tRKSt9nothrow_t(void *block, word alignment, word tag)
{
	delete_by(DELETE_ARRAY_ALIGNED_NOTHROW, _ZdaPvSt11align_val_t, alignment, block, alignment,
		  tag);
}

/* NOLINTEND(misc-unused-parameters) */
