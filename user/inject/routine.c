#include "inject/routine.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "inject/linkage.h"
#include "inject/stub.h"
#include "shim/python.h"

enum {
	LOCK_PATIENCE_NS = 1000000,
	NS_PER_S = 1000000000,
	/* Too large for a thread's cache, so that allocating it takes an allocator's lock. */
	UNCACHED_BYTES = 64 * 1024,
};

struct routine_builder {
	struct routine *routine;
	uint64_t address;
	const struct linkage *linkage;
};

/* Where a part of the routine will be in the target. */
static uint64_t remote(const struct routine_builder *builder, const void *part)
{
	return builder->address + (uint64_t)((const char *)part - (const char *)builder->routine);
}

static void call(const struct routine_builder *builder, enum routine_step_id id, uint64_t function,
		 uint64_t first, uint64_t second, uint64_t third)
{
	builder->routine->steps[id] =
		(struct routine_step){ .function = function,
				       .arguments = { first, second, third } };
}

static uint64_t helper(const struct routine_builder *builder, enum stub_helper which)
{
	return builder->linkage->stub_address + stub_helper_offset(which);
}

static void pass_result(const struct routine_builder *builder, enum routine_step_id from,
			enum routine_step_id to, unsigned argument)
{
	struct routine_step *steps = builder->routine->steps;

	steps[from].copy_to = remote(builder, &steps[to].arguments[argument]);
}

/* The first step from this one on that is used, or 0. */
static uint64_t step_from(const struct routine_builder *builder, unsigned id)
{
	while (id < ROUTINE_STEPS && !builder->routine->steps[id].function)
		id++;
	return id < ROUTINE_STEPS ? remote(builder, &builder->routine->steps[id]) : 0;
}

static void branch(const struct routine_builder *builder, enum routine_step_id id, uint64_t mask,
		   unsigned if_clear, unsigned if_set)
{
	struct routine_step *step = &builder->routine->steps[id];

	step->mask = mask;
	step->if_clear = step_from(builder, if_clear);
	step->if_set = step_from(builder, if_set);
}

/* The program may be about to read errno, or dlerror(), and dlopen() changes both. */
static void keep_errors(const struct routine_builder *builder, bool loads)
{
	const struct linkage *linkage = builder->linkage;
	uint64_t swap_int = helper(builder, HELPER_SWAP_ERRNO);
	uint64_t swap_word = helper(builder, HELPER_SWAP_NEAR_ERRNO);

	call(builder, STEP_FIND_ERRNO, linkage->functions[LIBC_ERRNO_LOCATION], 0, 0, 0);
	call(builder, STEP_SAVE_ERRNO, swap_int, 0, 0, 0);
	call(builder, STEP_RESTORE_ERRNO, swap_int, 0, 0, 0);
	pass_result(builder, STEP_SAVE_ERRNO, STEP_RESTORE_ERRNO, 0);
	if (!loads || !linkage->dlerror_offset)
		return;
	call(builder, STEP_SAVE_DLERROR, swap_word, 0, linkage->dlerror_offset, 0);
	call(builder, STEP_RESTORE_DLERROR, swap_word, 0, linkage->dlerror_offset, 0);
	pass_result(builder, STEP_SAVE_DLERROR, STEP_RESTORE_DLERROR, 0);
	call(builder, STEP_GET_DLERROR, linkage->functions[LIBC_DLERROR], 0, 0, 0);
	call(builder, STEP_COPY_DLERROR, linkage->functions[LIBC_MEMCCPY],
	     remote(builder, builder->routine->text), 0, '\0');
	builder->routine->steps[STEP_COPY_DLERROR].arguments[3] = sizeof(builder->routine->text);
	pass_result(builder, STEP_GET_DLERROR, STEP_COPY_DLERROR, 1);
	/* A second call frees the message. */
	call(builder, STEP_CLEAR_DLERROR, linkage->functions[LIBC_DLERROR], 0, 0, 0);
}

/* With both locks, nothing later waits for another thread's dlopen() or dl_iterate_phdr(). */
static void lock_loader(const struct routine_builder *builder)
{
	const struct linkage *linkage = builder->linkage;
	uint64_t lock = linkage->functions[LIBC_MUTEX_TIMEDLOCK];
	uint64_t unlock = linkage->functions[LIBC_MUTEX_UNLOCK];
	uint64_t deadline = remote(builder, builder->routine->lock_deadline);
	struct timespec now;

	/* An older glibc has these only with libpthread, and else has only one thread. */
	if (!lock || !unlock)
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	builder->routine->lock_deadline[0] =
		now.tv_sec + (now.tv_nsec + LOCK_PATIENCE_NS) / NS_PER_S;
	builder->routine->lock_deadline[1] = (now.tv_nsec + LOCK_PATIENCE_NS) % NS_PER_S;
	call(builder, STEP_LOCK_LOADER, lock, linkage->loader_lock, deadline, 0);
	call(builder, STEP_LOCK_MODULE_LIST, lock, linkage->module_list_lock, deadline, 0);
	call(builder, STEP_UNLOCK_MODULE_LIST, unlock, linkage->module_list_lock, 0, 0);
	call(builder, STEP_UNLOCK_LOADER, unlock, linkage->loader_lock, 0, 0);
}

/*
 * The lock's holder may be waiting for this very thread: fflush(NULL) waits for the stream that a
 * thread in fgets() has locked. So it is only tried. libc has no function for that, but the lock is
 * of the same type as a stream's, and ftrylockfile() reads no other field of a FILE.
 */
static void lock_streams(const struct routine_builder *builder)
{
	const struct linkage *linkage = builder->linkage;
	uint64_t *field = &builder->routine->stream_list_lock;

	*field = linkage->stream_list_lock;
	call(builder, STEP_LOCK_STREAMS, linkage->functions[LIBC_TRY_STREAM_LOCK],
	     remote(builder, field) - offsetof(FILE, _lock), 0, 0);
	call(builder, STEP_UNLOCK_STREAMS, linkage->functions[LIBC_UNLOCK_STREAMS], 0, 0, 0);
}

/*
 * A child that was forked meanwhile would inherit a half-loaded library and a lock that stays
 * taken. fork() takes the lock on stdio's list of streams, so holding that lock holds forks off.
 *
 * But it takes that lock after the fork handlers have run. If the allocator's handler has taken its
 * locks by then, dlopen() could not allocate. For such an allocator, a fork handler of our own,
 * which runs first, waits for the loader's lock, and one allocation outwaits a fork that has begun.
 */
static void hold_forks(const struct routine_builder *builder, bool loads)
{
	const struct linkage *linkage = builder->linkage;
	const uint64_t *functions = linkage->functions;
	uint64_t handler = helper(builder, HELPER_FORK_HANDLER);

	if (!loads || !linkage->allocator_has_fork_handler) {
		lock_streams(builder);
	} else if (builder->routine->steps[STEP_LOCK_LOADER].function) {
		call(builder, STEP_HOLD_FORKS, functions[LIBC_REGISTER_ATFORK], handler, 0, 0);
		builder->routine->steps[STEP_HOLD_FORKS].arguments[3] = handler;
		call(builder, STEP_AWAIT_FORKS, functions[LIBC_MALLOC], UNCACHED_BYTES, 0, 0);
		call(builder, STEP_AWAITED_FORKS, functions[LIBC_FREE], 0, 0, 0);
		pass_result(builder, STEP_AWAIT_FORKS, STEP_AWAITED_FORKS, 0);
		/* This removes the handlers that were registered under that name. */
		call(builder, STEP_RELEASE_FORKS, functions[LIBC_CXA_FINALIZE], handler, 0, 0);
	}
}

static void load(const struct routine_builder *builder, const struct routine_order *order)
{
	const struct linkage *linkage = builder->linkage;
	struct routine *routine = builder->routine;
	/* Only a global shim hears of later libraries, which it must if libc cannot find them. */
	uint64_t flags = RTLD_NOW | (linkage->functions[LIBC_FIND_OBJECT] ? 0 : RTLD_GLOBAL);

	/* Unless the collector answers with the memfd's path, dlopen() fails on a folder. */
	g_snprintf(routine->text, sizeof(routine->text), INJECT_PATH_PREFIX "%s",
		   order->shim_path ? order->shim_path + 1 : "");
	call(builder, STEP_LOAD, linkage->functions[LIBC_DLOPEN], remote(builder, routine->text),
	     flags, 0);
	/* The handle is a struct link_map, which begins with the address of the library. */
	call(builder, STEP_SERVE, helper(builder, HELPER_CALL_ANCHOR),
	     remote(builder, &routine->request), 0, order->anchor_offset);
	pass_result(builder, STEP_LOAD, STEP_SERVE, 1);
	routine->request.python_path = remote(builder, routine->python_path);
	if (order->shim_path) {
		g_autofree char *folder = g_path_get_dirname(routine->text);

		g_snprintf(routine->python_path, sizeof(routine->python_path), "%s/" PYTHON_LIBRARY,
			   folder);
		return;
	}
	/* Unless the collector answers, this is no file's path either. */
	g_strlcpy(routine->python_path, INJECT_PATH_PREFIX "proc/" PYTHON_LIBRARY,
		  sizeof(routine->python_path));
	call(builder, STEP_CREATE_PYTHON_FILE, linkage->functions[LIBC_MEMFD_CREATE],
	     remote(builder, strrchr(routine->python_path, '/') + 1), MFD_CLOEXEC, 0);
	call(builder, STEP_CLOSE_PYTHON_FILE, helper(builder, HELPER_CLOSE), 0, 0, 0);
	pass_result(builder, STEP_CREATE_PYTHON_FILE, STEP_CLOSE_PYTHON_FILE, 0);
	g_strlcpy(routine->file_name, ROUTINE_FILE_NAME, sizeof(routine->file_name));
	call(builder, STEP_CREATE_FILE, linkage->functions[LIBC_MEMFD_CREATE],
	     remote(builder, routine->file_name), MFD_CLOEXEC, 0);
	call(builder, STEP_ASK_FOR_SHIM, helper(builder, HELPER_RING), 0, 0, 0);
	call(builder, STEP_CLOSE_FILE, helper(builder, HELPER_CLOSE), 0, 0, 0);
	pass_result(builder, STEP_CREATE_FILE, STEP_CLOSE_FILE, 0);
}

static void link_steps(const struct routine_builder *builder)
{
	for (unsigned id = 0; id < ROUTINE_STEPS; id++) {
		builder->routine->steps[id].result = ROUTINE_NOT_RUN;
		branch(builder, id, 0, id + 1, id + 1);
	}
	branch(builder, STEP_LOCK_STREAMS, UINT32_MAX, STEP_LOCK_STREAMS + 1, STEP_RESTORE_ERRNO);
	branch(builder, STEP_LOCK_LOADER, UINT32_MAX, STEP_LOCK_LOADER + 1, STEP_UNLOCK_STREAMS);
	branch(builder, STEP_LOCK_MODULE_LIST, UINT32_MAX, STEP_LOCK_MODULE_LIST + 1,
	       STEP_UNLOCK_LOADER);
	branch(builder, STEP_LOAD, UINT64_MAX, STEP_GET_DLERROR, STEP_SERVE);
	branch(builder, STEP_SERVE, 0, STEP_CLOSE_FILE, STEP_CLOSE_FILE);
	branch(builder, STEP_GET_DLERROR, UINT64_MAX, STEP_CLEAR_DLERROR, STEP_COPY_DLERROR);
}

void routine_build(struct routine *routine, uint64_t address, const struct linkage *linkage,
		   const struct routine_order *order)
{
	const struct routine_builder builder = { routine, address, linkage };
	bool loads = !linkage->shim_serve;

	*routine = (struct routine){ .request = order->request };
	keep_errors(&builder, loads);
	lock_loader(&builder);
	hold_forks(&builder, loads);
	if (loads)
		load(&builder, order);
	else
		call(&builder, STEP_SERVE, linkage->shim_serve, remote(&builder, &routine->request),
		     0, 0);
	link_steps(&builder);
}
