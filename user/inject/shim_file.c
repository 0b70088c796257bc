#include "inject/shim_file.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "inject/routine.h"
#include "shim/python.h"

static struct shim_file *read_python_library(const char *shim_path)
{
	g_autofree char *folder = g_path_get_dirname(shim_path);
	g_autofree char *path = g_build_filename(folder, PYTHON_LIBRARY, NULL);
	struct shim_file file = { 0 };

	if (g_file_get_contents(path, &file.bytes, &file.size, NULL) && file.size > SELFMAG)
		return g_memdup2(&file, sizeof(file));
	g_free(file.bytes);
	return NULL;
}

bool shim_file_open(struct shim_file *file, const char *path, struct objection *objection)
{
	g_autoptr(GError) error = NULL;
	Elf64_Ehdr header = { 0 };

	*file = (struct shim_file){ .path = g_strdup(path) };
	if (!g_file_get_contents(path, &file->bytes, &file->size, &error))
		return refuse(objection, NULL, "%s", error->message);
	stat(path, &file->status);
	file->python = read_python_library(path);
	memcpy(&header, file->bytes, MIN(file->size, sizeof(header)));
	file->anchor_offset = header.e_entry;

	/* An earlier release has no anchor, and would start by itself. */
	bool has_anchor = memmem(file->bytes, file->size, &(uint64_t){ INJECT_MAGIC }, 8) &&
			  header.e_entry && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;

	return has_anchor || refuse(objection, "install the libaccountd.so that came with accountd",
				    "%s is not a shim that can be injected", path);
}

void shim_file_close(struct shim_file *file)
{
	g_free(file->path);
	g_free(file->bytes);
	if (file->python)
		g_free(file->python->bytes);
	g_free(file->python);
}

bool shim_file_is_visible(const struct shim_file *file, const struct target *target)
{
	int fd = target_open_path(target, file->path);
	struct stat theirs;

	if (fd < 0)
		return false;

	bool same = fstat(fd, &theirs) == 0 && theirs.st_dev == file->status.st_dev &&
		    theirs.st_ino == file->status.st_ino;

	close(fd);
	return same && strlen(INJECT_PATH_PREFIX) + strlen(file->path) <=
			       sizeof(((struct routine *)NULL)->text);
}

bool shim_file_copy(void *context, int fd)
{
	const struct shim_file *file = context;
	size_t rest_bytes = file->size - SELFMAG;

	return pwrite(fd, file->bytes + SELFMAG, rest_bytes, SELFMAG) == (ssize_t)rest_bytes &&
	       pwrite(fd, file->bytes, SELFMAG, 0) == SELFMAG;
}
