/* hooks: calls that the shim observes and forwards: trims, unloads and seccomp set-up. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/next.h"
#include "preload/objects.h"
#include "sites/unwind.h"
#include "state/reclaim.h"

/* madvise and prctl may be called from inside an allocator's start, so do not start the shim. */
static struct {
	__typeof__(malloc_trim) *malloc_trim;
	__typeof__(madvise) *madvise;
	__typeof__(prctl) *prctl;
	__typeof__(dlclose) *dlclose;
} real;

void hooks_find_next(void)
{
	real.malloc_trim = next_find("malloc_trim");
	real.madvise = next_find("madvise");
	real.prctl = next_find("prctl");
	real.dlclose = next_find("dlclose");
}

EXPORT int malloc_trim(size_t pad)
{
	bool ready = life_ready();
	int released = real.malloc_trim ? real.malloc_trim(pad) : 0;
	int saved = errno;

	if (ready)
		reclaim_all();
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

/* Without privilege, and with libseccomp, a filter is always preceded by PR_SET_NO_NEW_PRIVS. */
EXPORT int prctl(int option, ...)
{
	unsigned long words[4];
	va_list rest;

	va_start(rest, option);
	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = va_arg(rest, unsigned long);
	va_end(rest);
	if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
		kernel_confine();
	if (!real.prctl)
		return (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
	return real.prctl(option, words[0], words[1], words[2], words[3]);
}
