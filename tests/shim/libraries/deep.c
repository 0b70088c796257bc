/* A plug-in that is opened with RTLD_DEEPBIND. It keeps 1,000 bytes, and frees what libc made. */
#include <stdlib.h>
#include <string.h>

void *keep(void);
void *keep(void)
{
	free(strdup("made by libc, and freed here"));
	return realloc(calloc(1, 10), 1000);
}
