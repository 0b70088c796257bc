#include "elf/debugfile.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

enum { BUILD_ID_MAX_BYTES = 64 };

static char *to_hex(const uint8_t *bytes, ssize_t count)
{
	if (count < 2 || count > BUILD_ID_MAX_BYTES)
		return NULL;

	GString *hex = g_string_new(NULL);

	for (ssize_t i = 0; i < count; i++)
		g_string_append_printf(hex, "%02x", bytes[i]);
	return g_string_free(hex, FALSE);
}

char *debugfile_build_id(Elf *elf)
{
	const void *bytes = NULL;
	ssize_t count = dwelf_elf_gnu_build_id(elf, &bytes);

	return to_hex(bytes, count);
}

static bool has_build_id(int fd, const char *build_id)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	g_autofree char *found = elf ? debugfile_build_id(elf) : NULL;

	elf_end(elf);
	return g_strcmp0(found, build_id) == 0;
}

static bool has_checksum(int fd, uint32_t expected)
{
	uint8_t buffer[16384];
	uLong sum = 0;
	ssize_t got;

	for (off_t at = 0; (got = pread(fd, buffer, sizeof(buffer), at)) > 0; at += got)
		sum = crc32(sum, buffer, got);
	return sum == expected;
}

static int open_checked(const struct target *target, const char *path, const char *build_id,
			uint32_t checksum)
{
	int fd = target_open_path(target, path);

	if (fd < 0)
		return -ENOENT;
	if (build_id ? has_build_id(fd, build_id) : has_checksum(fd, checksum))
		return fd;
	close(fd);
	return -ENOENT;
}

static int open_by_build_id(const struct target *target, const char *build_id)
{
	g_autofree char *path =
		g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);

	return open_checked(target, path, build_id, 0);
}

int debugfile_open(const struct target *target, Elf *elf, const char *path)
{
	static const char *const places[][2] = { { "", "" }, { "", ".debug" }, { DEBUG_ROOT, "" } };
	g_autofree char *build_id = debugfile_build_id(elf);
	g_autofree char *folder = g_path_get_dirname(path);
	int fd = build_id ? open_by_build_id(target, build_id) : -ENOENT;
	GElf_Word checksum = 0;
	const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);

	for (size_t i = 0; link && fd < 0 && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *candidate =
			g_build_filename(places[i][0], folder, places[i][1], link, NULL);

		if (strcmp(candidate, path) != 0)
			fd = open_checked(target, candidate, build_id, checksum);
	}
	return fd;
}

int debugfile_open_shared(const struct target *target, const char *path, const void *build_id,
			  size_t build_id_bytes)
{
	g_autofree char *hex = to_hex(build_id, (ssize_t)build_id_bytes);

	if (!hex)
		return -ENOENT;

	int fd = open_by_build_id(target, hex);

	return fd >= 0 ? fd : open_checked(target, path, hex, 0);
}
