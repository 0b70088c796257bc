/* A library whose thread-local storage is too large to be static, so that its first use allocates.
 */
#include <stdlib.h>

static __thread char counts[100000];

int count_in_tls(void);

int count_in_tls(void)
{
	free(malloc(10));
	return ++counts[0];
}
