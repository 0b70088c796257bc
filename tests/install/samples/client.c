/* A user's program: it keeps 8 MiB and a pool. With an argument it prints the balance. */
#include <accountd.h>
#include <stdio.h>
#include <stdlib.h>

void *kept;

int main(int argc, char **argv)
{
	struct accountd_pool *pool = accountd_pool_open("cache", 0);

	(void)argv;
	kept = malloc(8 << 20);
	accountd_pool_grow(pool, 1 << 20);
	if (argc > 1)
		printf("%zu\n", accountd_balance());
	else
		puts(pool ? "shim" : "no shim");
	return 0;
}
