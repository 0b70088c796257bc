/*
 * server FIFO leak|cache|doubling|steady: serves each byte written to the FIFO that it makes, and
 * on SIGTERM frees all that it holds and exits. It answers '?' by opening and closing the FIFO
 * "served".
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void *requests[100000];
static size_t count;

__attribute__((noinline)) static void keep_request(void)
{
	requests[count++] = malloc(40);
}

static void log_request(void)
{
	static size_t used_bytes, room_bytes = 90;
	static void *log;

	if ((used_bytes += 40) <= room_bytes)
		return;
	free(log);
	log = malloc(room_bytes *= 2);
}

static void shut_down(int signal)
{
	(void)signal;
	while (count)
		free(requests[--count]); /* NOLINT(*-signal-handler, cert-sig30-c): it is idle */
	_exit(0);
}

int main(int argc, char **argv)
{
	char byte;

	signal(SIGTERM, shut_down);
	mkfifo("served", 0600);
	if (argc != 3 || mkfifo(argv[1], 0600) != 0)
		return 2;

	int fd = open(argv[1], O_RDWR);

	while (read(fd, &byte, 1) == 1) {
		if (byte == '!')
			abort();
		if (byte == '?') {
			close(open("served", O_WRONLY));
			continue;
		}
		keep_request();
		if (strcmp(argv[2], "doubling") == 0)
			log_request();
		if (strcmp(argv[2], "leak") != 0 && (strcmp(argv[2], "cache") != 0 || count > 1200))
			free(requests[--count]);
	}
	return 1;
}
