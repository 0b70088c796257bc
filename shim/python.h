/*
 * python: the interface between the shim and libaccountd-python.so, which reads CPython's frames.
 *
 * The shim loads that library, from its own folder, only into a process that has the interpreter.
 * The two may be of different releases, so a change to these types needs a new PYTHON_ENTRY.
 */
#ifndef ACCOUNTD_PYTHON_H
#define ACCOUNTD_PYTHON_H

#include <stdbool.h>
#include <stddef.h>

#include "format.h"

#define PYTHON_LIBRARY "libaccountd-python.so"
#define PYTHON_ENTRY "accountd_python_v1"
#define PYTHON_EVAL "_PyEval_EvalFrameDefault" /* the module that exports it is the interpreter */

struct libc_object;
struct link_map;
struct unwind_caller;

/* What the shim lends. Each function is described where the shim declares it. */
struct python_host {
	size_t (*unwind_stack)(const struct unwind_caller *caller, uint64_t *frames,
			       uintptr_t *stack_pointers, size_t max_depth);
	uint32_t (*stacks_intern)(enum format_stack_kind kind, const uint64_t *words, size_t count);
	bool (*kernel_can_read)(uintptr_t address);
	uint64_t (*kernel_now_ns)(void);
	int (*find_object)(void *address, struct libc_object *found);
	const void *(*symbols_entry)(const struct link_map *module, const char *name);
	const char *executable;	    /* its path */
	const uint64_t *segment_id; /* it changes in a forked child, and so does every stack's id */
};

/* The type of PYTHON_ENTRY. */
struct python_reader {
	/* The caller holds the loader's lock, or the process has one thread. */
	enum format_python (*attach)(const struct python_host *host,
				     const struct link_map *interpreter);
	/* In place of unwind_stack(), and as safe. It fills up to FORMAT_FRAMES. */
	size_t (*unwind)(const struct unwind_caller *caller, uint64_t *frames);
};

#endif
