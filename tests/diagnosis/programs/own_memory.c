/* own_memory fibers|break|static: grows in that way, never calls malloc, and ends with its input.
 */
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, STEP_BYTES = 64 << 10, MOST_STEPS = 4000 };

char table[MOST_STEPS][STEP_BYTES];

static void *new_fiber(void)
{
	char *guard = mmap(NULL, PAGE + STEP_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(guard, PAGE, PROT_NONE);
	return guard + PAGE;
}

int main(int argc, char **argv)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

	for (int step = 0; argc > 1 && step < MOST_STEPS && !poll(&input, 1, 20); step++) {
		if (!strcmp(argv[1], "fibers"))
			memset(new_fiber(), 1, STEP_BYTES);
		else
			memset(strcmp(argv[1], "break") ? table[step] : sbrk(STEP_BYTES), 1,
			       STEP_BYTES);
	}
	return 0;
}
