/* shop [REQUESTS]: it leaks if LEAK is set. */
#include <stdlib.h>

static void *volatile request;

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 100; left > 0; left--) {
		request = malloc(40);
		if (!getenv("LEAK"))
			free(request);
	}
	return 0;
}
