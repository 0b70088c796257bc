/* Charges its cgroup in the way that its arguments name, and then waits. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define KEEP __attribute__((noinline))

static void *volatile kept;

static void check(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

/* One byte of each page, as whole pages are slow to fill in an emulator. */
static char *touch(char *memory, size_t bytes)
{
	check(memory && memory != MAP_FAILED, "allocate");
	for (size_t at = 0; at < bytes; at += 4096)
		memory[at] = 1;
	return memory;
}

static char *map(size_t bytes, int flags, int fd)
{
	return touch(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0), bytes);
}

KEEP static void remember_request(void)
{
	kept = touch(malloc(100 << 10), 100 << 10);
}

KEEP static void load_export(void)
{
	kept = touch(malloc(300 * MIB), 300 * MIB);
}

static void leak_frame(void)
{
	int fd = memfd_create("frame", 0);

	check(ftruncate(fd, MIB) == 0, "ftruncate");
	munmap(map(MIB, MAP_SHARED, fd), MIB);
}

static void look_up_absent_names(const char *folder)
{
	int fd = open(folder, O_DIRECTORY);
	char name[32];

	for (int i = 0; i < 100 * 1000; i++) {
		snprintf(name, sizeof(name), "absent-%d", i);
		check(faccessat(fd, name, F_OK, 0) != 0, name);
		if (i % 2000 == 0)
			usleep(100 * 1000);
	}
}

static void read_slowly(const char *path)
{
	static char buffer[MIB];
	int fd = open(path, O_RDONLY);

	check(fd >= 0, path);
	while (read(fd, buffer, sizeof(buffer)) > 0)
		usleep(50 * 1000);
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void fill_sockets(int count)
{
	static char buffer[65536];
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	check(bind(listener, &address, length) == 0 && listen(listener, count) == 0 &&
		      getsockname(listener, &address, &length) == 0,
	      "listen");
	for (int i = 0; i < count; i++) {
		int client = socket(AF_INET, SOCK_STREAM, 0);

		check(connect(client, &address, length) == 0 && accept(listener, NULL, NULL) >= 0,
		      "connect");
		while (send(client, buffer, sizeof(buffer), MSG_DONTWAIT) > 0)
			continue;
	}
}

/* 32 MiB anonymous, 16 lazily freed, 12 shared, 100 threads and full sockets. */
static void hold_some_of_each(void)
{
	pthread_attr_t small;
	pthread_t thread;

	map(32 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	madvise(map(16 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), 16 * MIB, MADV_FREE);
	map(12 * MIB, MAP_SHARED | MAP_ANONYMOUS, -1);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (int i = 0; i < 100; i++)
		pthread_create(&thread, &small, idle, NULL);
	fill_sockets(2);
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "", *path = argc > 2 ? argv[2] : ".";

	while (strcmp(how, "leak") == 0) { /* about 4 MiB/s */
		remember_request();
		usleep(25 * 1000);
	}
	while (strcmp(how, "memfd") == 0) { /* about 10 MiB/s */
		leak_frame();
		usleep(100 * 1000);
	}
	if (strcmp(how, "spike") == 0) {
		for (int i = 0; i < 100; i++)
			remember_request();
		sleep((unsigned)strtoul(path, NULL, 10));
		load_export();
	}
	if (strcmp(how, "dentries") == 0)
		look_up_absent_names(path);
	if (strcmp(how, "read") == 0)
		read_slowly(path);
	if (strcmp(how, "hold") == 0)
		map(16 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (strcmp(how, "each") == 0)
		hold_some_of_each();
	puts("ready");
	fflush(stdout);
	pause();
}
