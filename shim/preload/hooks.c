/* hooks: calls that the shim observes and forwards: trims and unloads. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/next.h"
#include "preload/objects.h"
#include "sites/unwind.h"
#include "state/reclaim.h"

/* madvise may be called from inside an allocator's start, so it does not start the shim. */
static struct {
	__typeof__(malloc_trim) *malloc_trim;
	__typeof__(madvise) *madvise;
	__typeof__(dlclose) *dlclose;
} real;

void hooks_find_next(void)
{
	real.malloc_trim = next_find("malloc_trim");
	real.madvise = next_find("madvise");
	real.dlclose = next_find("dlclose");
}

EXPORT int malloc_trim(size_t pad)
{
	bool ready = life_ready();
	int released = real.malloc_trim ? real.malloc_trim(pad) : 0;
	int saved = errno;

	if (ready)
		reclaim_trimmed(threads_balance());
	errno = saved;
	return released;
}

EXPORT int madvise(void *start, size_t bytes, int advice)
{
	int result = real.madvise ? real.madvise(start, bytes, advice)
				  : (int)syscall(SYS_madvise, start, bytes, advice);
	int saved = errno;

	if (result == 0 && (advice == MADV_DONTNEED || advice == MADV_FREE) && life_running())
		reclaim_purged((uintptr_t)start, bytes);
	errno = saved;
	return result;
}

EXPORT int dlclose(void *handle)
{
	life_ready();
	objects_before_unload();

	int result = real.dlclose ? real.dlclose(handle) : 0;

	unwind_forget();
	objects_after_unload();
	return result;
}
