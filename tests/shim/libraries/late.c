/* An allocator that is loaded late and has jemalloc's names. Its blocks are not malloc's. */
#include <stddef.h>

static char arena[4096];

void *mallocx(size_t bytes, int flags)
{
	return bytes + flags <= sizeof(arena) ? arena : NULL;
}

int reaches_its_own_mallocx(void)
{
	return mallocx(100, 0) == arena;
}
