/*
 * mappings: forwards the calls that map memory or create a thread, and logs each with its stack in
 * the segment's ring. The collector works out from those which memory is whose.
 *
 * An allocator may call these during its own start, so they do not start the shim. libc
 * reaches the kernel without them, for its heap and its stacks.
 */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/next.h"
#include "sites/stacks.h"

_Static_assert(sizeof(struct format_head) + sizeof(struct format_mappings) <=
		       sizeof(thread_area->head_pages),
	       "the ring has room");

enum { MAX_STARTING_THREADS = 1024 };

static struct {
	__typeof__(mmap) *mmap, *mmap64; /* another library may wrap only one of them */
	__typeof__(munmap) *munmap;
	__typeof__(mremap) *mremap;
	__typeof__(pthread_create) *pthread_create;
} real;

void mappings_find_next(void)
{
	real.mmap = next_find("mmap");
	real.mmap64 = next_find("mmap64");
	real.munmap = next_find("munmap");
	real.mremap = next_find("mremap");
	real.pthread_create = next_find("pthread_create");
}

static bool is_logging(void)
{
	return life_running() && settings.flags & FORMAT_MAPPINGS;
}

/* These two return 0 if calls are not being logged. They leave errno alone. */
OUTLINED static uint64_t log_time_ns(void)
{
	int saved = errno;
	uint64_t time_ns = is_logging() ? kernel_now_ns() : 0;

	errno = saved;
	return time_ns;
}

OUTLINED static uint32_t capture(const struct unwind_caller *caller)
{
	int saved = errno;
	uint32_t stack_id = is_logging() ? stacks_capture(caller, FORMAT_STACK_MAPPING) : 0;

	errno = saved;
	return stack_id;
}

OUTLINED static void log_call(uint32_t stack_id, uintptr_t address, size_t bytes, uint64_t time_ns)
{
	if (!time_ns)
		return;

	struct format_mappings *ring = (void *)((struct format_head *)published + 1);
	uint64_t number = add_relaxed(&ring->count, 1);
	struct format_mapping_call *call = &ring->calls[(number - 1) % FORMAT_MAPPING_CALLS];

	call->stack_id = stack_id;
	call->address = address;
	call->bytes = bytes;
	call->time_ns = time_ns;
	store_release(&call->number, (uint32_t)number);
}

/*
 * The ring may wrap before it is read, and this sum does not. A mapping at a fixed address usually
 * replaces part of another, so callers leave it out: the sum errs low.
 */
OUTLINED static void count_mapped(size_t added_bytes, size_t removed_bytes)
{
	if (!is_logging())
		return;

	size_t mask = getauxval(AT_PAGESZ) - 1;

	add_relaxed(&published->mapped_bytes,
		    (int64_t)(((added_bytes + mask) & ~mask) - ((removed_bytes + mask) & ~mask)));
}

OUTLINED static void *map(void *wanted, size_t bytes, int protection, int flags, int fd,
			  off_t offset, __typeof__(mmap) *function)
{
	void *start = function ? function(wanted, bytes, protection, flags, fd, offset)
			       : (void *)syscall(SYS_mmap, wanted, bytes, (long)protection,
						 (long)flags, (long)fd, offset);

	if (start != MAP_FAILED) {
		log_call(capture(&UNWIND_CALLER()), (uintptr_t)start, bytes, log_time_ns());
		count_mapped(flags & MAP_FIXED ? 0 : bytes, 0);
	}
	return start;
}

EXPORT void *mmap(void *wanted, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	return map(wanted, bytes, protection, flags, fd, offset, real.mmap);
}

EXPORT void *mmap64(void *wanted, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	return map(wanted, bytes, protection, flags, fd, offset, real.mmap64);
}

EXPORT int munmap(void *start, size_t bytes)
{
	uint64_t time_ns = log_time_ns();
	int result =
		real.munmap ? real.munmap(start, bytes) : (int)syscall(SYS_munmap, start, bytes);

	if (result == 0) {
		log_call(0, (uintptr_t)start, bytes, time_ns);
		count_mapped(0, bytes);
	}
	return result;
}

EXPORT void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...)
{
	uint64_t time_ns = log_time_ns();
	va_list rest;

	va_start(rest, flags);
	void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
	va_end(rest);

	void *start = real.mremap ? real.mremap(old, old_bytes, bytes, flags, wanted)
				  : (void *)syscall(SYS_mremap, old, old_bytes, bytes, (long)flags,
						    wanted);

	if (start != MAP_FAILED) {
		count_mapped(flags & MREMAP_FIXED ? 0 : bytes, old_bytes);
		log_call(0, (uintptr_t)old, old_bytes, time_ns);
		log_call(capture(&UNWIND_CALLER()), (uintptr_t)start, bytes, log_time_ns());
	}
	return start;
}

/*
 * A new thread logs itself, because its creator may not read the pthread_t: the thread may have
 * freed the memory that holds it already. One of these carries what it needs until then.
 */
struct thread_start {
	void *(*run)(void *argument); /* NULL while the entry is free */
	void *argument;
	uint32_t stack_id;
};

static struct thread_start starts[MAX_STARTING_THREADS];

/* It ends in a jump, so it leaves no frame on the thread's stack. */
static void *start_thread(void *data)
{
	struct thread_start *start = data;
	void *(*run)(void *argument) = start->run;
	void *argument = start->argument;

	log_call(start->stack_id, (uintptr_t)__builtin_frame_address(0), 0, log_time_ns());
	store_release(&start->run, NULL);
	return run(argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			  void *(*run)(void *argument), void *argument)
{
	__typeof__(pthread_create) *create = real.pthread_create;
	uint32_t stack_id = capture(&UNWIND_CALLER());

	if (!create)
		create = next_find("pthread_create");
	if (!create)
		return EAGAIN;

	for (struct thread_start *start = starts; stack_id && start < starts + COUNT_OF(starts);
	     start++) {
		if (!change(&start->run, NULL, run))
			continue;
		start->argument = argument;
		start->stack_id = stack_id;

		int err = create(thread, attributes, start_thread, start);

		if (err)
			store_release(&start->run, NULL);
		return err;
	}
	if (stack_id)
		add_relaxed(&published->lost_samples, 1);
	return create(thread, attributes, run, argument);
}
