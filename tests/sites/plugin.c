/* A library that callers.c loads. */
#include <stdlib.h>

void plugin_start(void);

static void *volatile sink;

void plugin_start(void)
{
	sink = malloc(1 << 20);
}
