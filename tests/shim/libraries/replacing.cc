// Replaces only the plain new and delete. Their blocks corrupt the heap if any other form frees
// one.
#include <cstdlib>
#include <new>

enum { HEADER_BYTES = 16 };

void *operator new(size_t bytes)
{
	void *block;

	while (!(block = malloc(HEADER_BYTES + bytes))) {
		if (!std::get_new_handler())
			throw std::bad_alloc();
		std::get_new_handler()();
	}
	return static_cast<char *>(block) + HEADER_BYTES;
}

void operator delete(void *block) noexcept
{
	if (block)
		free(static_cast<char *>(block) - HEADER_BYTES);
}
