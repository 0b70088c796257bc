/* own_malloc: an executable that exports its own malloc, which nothing may mix with the next. */
#include <dlfcn.h>

#include "check.h"

static _Alignas(16) char heap[1 << 20];
static size_t used, frees;

static bool is_ours(const void *block)
{
	return (uintptr_t)block - (uintptr_t)heap < sizeof(heap);
}

void *malloc(size_t size)
{
	size_t start = used;

	used += (size + 16) & ~(size_t)15;
	return used <= sizeof(heap) ? heap + start : NULL;
}

void free(void *ptr)
{
	check(!ptr || is_ours(ptr));
	frees++;
}

void *calloc(size_t nmemb, size_t size)
{
	return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	void *block = malloc(size);

	return ptr && block ? memmove(block, ptr, size) : block;
}

int main(void)
{
	void (*free_with_size)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
	void *block = reallocarray(strdup("text"), 10, 10);
	size_t before = frees;

	check(is_ours(block));
	if (free_with_size)
		free_with_size(block, 100);
	else
		free(block);
	check_equal(frees, before + 1);
	check(own_segment()->header.flags & FORMAT_BYPASSED);
	puts("ok");
	return 0;
}
