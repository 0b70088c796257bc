#include "elf/debugfile.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

static uint32_t checksum_of(int fd)
{
	uint8_t buffer[16384];
	uLong sum = 0;
	ssize_t got;

	for (off_t at = 0; (got = pread(fd, buffer, sizeof(buffer), at)) > 0; at += got)
		sum = crc32(sum, buffer, got);
	return sum;
}

static struct elf_file *open_checked(const struct target *target, const char *path,
				     const char *build_id, uint32_t checksum)
{
	struct elf_file *file = elf_file_open(target_open_path(target, path), path);

	if (file && (build_id ? g_strcmp0(file->build_id, build_id) == 0
			      : checksum_of(file->fd) == checksum))
		return file;
	elf_file_close(file);
	return NULL;
}

static struct elf_file *open_by_build_id(const struct target *target, const char *build_id)
{
	g_autofree char *path =
		g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);

	return open_checked(target, path, build_id, 0);
}

struct elf_file *debugfile_open(const struct target *target, const struct elf_file *file)
{
	static const char *const places[][2] = { { "", "" }, { "", ".debug" }, { DEBUG_ROOT, "" } };
	g_autofree char *folder = g_path_get_dirname(file->path);
	struct elf_file *debug = file->build_id ? open_by_build_id(target, file->build_id) : NULL;
	GElf_Word checksum = 0;
	const char *link = dwelf_elf_gnu_debuglink(file->elf, &checksum);

	for (size_t i = 0; link && !debug && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *candidate =
			g_build_filename(places[i][0], folder, places[i][1], link, NULL);

		if (strcmp(candidate, file->path) != 0)
			debug = open_checked(target, candidate, file->build_id, checksum);
	}
	return debug;
}

struct elf_file *debugfile_open_shared(const struct target *target, const char *path,
				       const char *build_id)
{
	struct elf_file *shared = open_by_build_id(target, build_id);

	return shared ? shared : open_checked(target, path, build_id, 0);
}
