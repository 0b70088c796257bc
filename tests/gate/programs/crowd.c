/* crowd THREADS BYTES: every thread holds one block at the same moment, and then frees it. */
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t together;
static size_t block_bytes;

__attribute__((noinline)) static void *hold_block(void *unused)
{
	void *volatile block = malloc(block_bytes);

	pthread_barrier_wait(&together);
	free(block);
	pthread_barrier_wait(&together);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[256];
	unsigned count = argc == 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;

	if (count == 0 || count > 256)
		return 2;
	block_bytes = strtoul(argv[2], NULL, 10);
	pthread_barrier_init(&together, NULL, count);
	for (unsigned i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, hold_block, NULL);
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
