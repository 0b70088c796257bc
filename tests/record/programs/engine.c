/* Names a pool after its argument. Each line of input keeps 4 MiB and reserves 1. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accountd.h"

enum { MIB = 1 << 20 };

static void **batches;

__attribute__((noinline)) static void load_batch(void)
{
	void **batch = malloc(4 * MIB);

	if (!batch)
		exit(1);
	memset(batch, 1, 4 * MIB);
	*batch = batches;
	batches = batch;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "engine";
	struct accountd_pool *pool = accountd_pool_open(name, 64 * MIB);

	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		load_batch();
		accountd_pool_grow(pool, MIB);
		accountd_mark("batch");
	}
	return 0;
}
