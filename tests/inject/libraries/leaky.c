/* A library that is loaded after the injection. */
#include <stdlib.h>
#include <string.h>

void leak_in_library(void)
{
	for (size_t i = 0; i < 32 * 1024; i++)
		memset(malloc(1024), 1, 1024);
}
