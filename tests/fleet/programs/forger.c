/*
 * Publishes a page that no shim would, prints its pid, and keeps it up until it is killed.
 *   short | shrinking | newer | vast     with no shim: a page of its own making
 *   garbage SEED | changing SEED         under the shim: spoils the real page
 *   path PATH [ROOT]                     under the shim: names PATH as every module, after a chroot
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format.h"

static uint64_t owner = 42;
static void *volatile kept;

static void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		_exit(1);
	}
}

/* With no call to the allocator, which a spoiled page might upset. */
static void announce(void)
{
	char line[16];
	int length = snprintf(line, sizeof(line), "%d\n", getpid());

	require(write(STDOUT_FILENO, line, length) == length, "write");
}

static void make_segment(const char *kind)
{
	static const uint64_t limits[FORMAT_REGIONS] = { FORMAT_MODULES_MAX_BYTES,
							 FORMAT_MARKS * sizeof(struct format_mark),
							 FORMAT_STACKS_MAX_BYTES,
							 FORMAT_SAMPLES_MAX_BYTES };
	struct format_header header = { .magic = FORMAT_MAGIC,
					.version = FORMAT_VERSION + (strcmp(kind, "newer") == 0),
					.id = owner,
					.pid = getpid(),
					.owner_address = (uintptr_t)&owner,
					.slots_used = FORMAT_SLOTS,
					.pools_used = FORMAT_POOLS,
					.marks = UINT64_MAX / 4 };
	off_t bytes = strcmp(kind, "short") == 0 ? (off_t)sizeof(header) : (off_t)1 << 32;
	int fd = memfd_create(FORMAT_NAME, MFD_ALLOW_SEALING);
	bool shrinking = strcmp(kind, "shrinking") == 0;

	for (int i = 0; i < FORMAT_REGIONS; i++)
		header.regions[i] = (struct format_region){ 1 << 20, limits[i], limits[i], 0 };
	require(write(fd, &header, sizeof(header)) > 0 && ftruncate(fd, bytes) == 0, "memfd");
	require(shrinking || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0, "seal");
	require(mmap(NULL, sizeof(struct format_head), PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED,
		"mmap");
	announce();
	if (!shrinking)
		return;
	for (;;) {
		require(ftruncate(fd, 64) == 0 && usleep(10000) == 0, "shrink");
		require(ftruncate(fd, bytes) == 0 && usleep(10000) == 0, "grow");
	}
}

static struct format_head *find_real_page(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, " 00000000 ") && strstr(line, "/memfd:" FORMAT_NAME))
			return (struct format_head *)strtoull(line, NULL, 16);
	}
	require(false, "no page");
	return NULL;
}

static void *window_of(const struct format_region *region)
{
	return (void *)(region->window & ~(uint64_t)FORMAT_WINDOW_ORDER_MASK);
}

/* Wholly random words would fail the first check, so most are left, small or at an extreme. */
static void spoil(void *start, size_t bytes, unsigned *seed)
{
	volatile uint64_t *words = start;

	for (size_t i = 0; i < bytes / sizeof(*words); i++) {
		uint64_t noise = (uint64_t)rand_r(seed) << 33 ^ rand_r(seed);
		const uint64_t choices[] = { noise, noise % 4, INT64_MAX, INT64_MIN, UINT64_MAX };

		if (rand_r(seed) % 6 == 0)
			words[i] = choices[rand_r(seed) % 5];
	}
}

static void spoil_page(struct format_head *head, unsigned seed, bool changing)
{
	const struct format_header sound = head->header;
	size_t fixed_bytes = offsetof(struct format_header, peak_balance_bytes);

	announce();
	do {
		head->header = sound;
		head->header.pools_used = head->header.slots_used = 8;
		spoil((char *)head + fixed_bytes, sizeof(sound) - fixed_bytes, &seed);
		spoil(head->slots, 8 * sizeof(*head->slots), &seed);
		spoil(head->pools, 8 * sizeof(*head->pools), &seed);
		for (int i = 0; i < FORMAT_REGIONS; i++)
			spoil(window_of(&sound.regions[i]), sound.regions[i].used_bytes, &seed);
	} while (changing && usleep(10000) == 0);
}

static void name_path(struct format_head *head, const char *path, const char *root)
{
	const struct format_region *region = &head->header.regions[FORMAT_REGION_MODULES];
	struct format_module *modules = window_of(region);

	require(!root || (chroot(root) == 0 && chdir("/") == 0), "chroot");
	for (size_t i = 0; i < region->used_bytes / sizeof(*modules); i++)
		snprintf(modules[i].path, sizeof(modules[i].path), "%s", path);
	announce();
}

int main(int argc, char **argv)
{
	for (size_t i = 1; i <= 8; i++)
		kept = malloc(i << 20);
	if (argc == 2)
		make_segment(argv[1]);
	else if (strcmp(argv[1], "path") == 0)
		name_path(find_real_page(), argv[2], argv[3]);
	else
		spoil_page(find_real_page(), strtoul(argv[2], NULL, 10),
			   strcmp(argv[1], "changing") == 0);
	pause();
	return 0;
}
