/* A library that maps memory for itself. */
#include <string.h>
#include <sys/mman.h>

void pool_grow(size_t bytes);

void pool_grow(size_t bytes)
{
	memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
	       bytes);
}
