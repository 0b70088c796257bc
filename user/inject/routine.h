/*
 * routine: a list of calls for a thread of the target to make, and the data that they need.
 *
 * It is built here and copied below the thread's stack pointer, where the stub (stub.h) runs it.
 * The assembly includes this file for the offsets.
 */
#ifndef ACCOUNTD_INJECT_ROUTINE_H
#define ACCOUNTD_INJECT_ROUTINE_H

#define STEP_FUNCTION 0
#define STEP_ARGUMENTS 8
#define STEP_RESULT 40
#define STEP_COPY_TO 48
#define STEP_MASK 56
#define STEP_IF_CLEAR 64
#define STEP_IF_SET 72

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

#include "shim/inject.h"

/* Every address is the target's. */
struct routine_step {
	uint64_t function;
	uint64_t arguments[4];
	uint64_t result;  /* ROUTINE_NOT_RUN until then */
	uint64_t copy_to; /* where else the result goes, such as a later step's argument; or 0 */
	/* The next step, or 0 for the end, by whether the result has any bit of the mask set. */
	uint64_t mask;
	uint64_t if_clear;
	uint64_t if_set;
};
_Static_assert(offsetof(struct routine_step, result) == STEP_RESULT &&
		       offsetof(struct routine_step, if_set) == STEP_IF_SET,
	       "the stub reads it");

/* Neither an address nor an int, so that no step returns it; -1 would be a failure's result. */
#define ROUTINE_NOT_RUN (UINT64_C(1) << 63)

/* In the order in which they run. A routine leaves out those that it does not need. */
enum routine_step_id {
	STEP_FIND_ERRNO,
	STEP_SAVE_ERRNO,
	STEP_LOCK_STREAMS,
	STEP_LOCK_LOADER,
	STEP_HOLD_FORKS,
	STEP_AWAIT_FORKS,
	STEP_AWAITED_FORKS,
	STEP_LOCK_MODULE_LIST,
	STEP_SAVE_DLERROR,
	STEP_CREATE_FILE,
	STEP_CREATE_PYTHON_FILE,
	STEP_ASK_FOR_SHIM,
	STEP_LOAD,
	STEP_SERVE,
	STEP_GET_DLERROR,
	STEP_COPY_DLERROR,
	STEP_CLEAR_DLERROR,
	STEP_CLOSE_FILE,
	STEP_CLOSE_PYTHON_FILE,
	STEP_RESTORE_DLERROR,
	STEP_UNLOCK_MODULE_LIST,
	STEP_UNLOCK_LOADER,
	STEP_UNLOCK_STREAMS,
	STEP_RELEASE_FORKS,
	STEP_RESTORE_ERRNO,
	ROUTINE_STEPS,
};

struct routine {
	struct routine_step steps[ROUTINE_STEPS];
	struct inject_request request;
	int64_t lock_deadline[2];  /* a struct timespec */
	uint64_t stream_list_lock; /* its address, as a FILE holds that of its own lock */
	char file_name[16];
	char python_path[256]; /* of libaccountd-python.so, which the shim loads into CPython */
	char text[256];	       /* the path to load, and afterwards why that failed */
};

struct linkage;

/* What the routine is to do. */
struct routine_order {
	struct inject_request request;
	/* For a target that has no shim yet. With no path, the shim is passed in a memfd. */
	const char *shim_path;
	uint64_t anchor_offset;
};

/* The name of that memfd. */
#define ROUTINE_FILE_NAME "libaccountd.so"

/* Builds the routine that is to lie at this address. It begins with its first step. */
void routine_build(struct routine *routine, uint64_t address, const struct linkage *linkage,
		   const struct routine_order *order);

#endif
#endif
