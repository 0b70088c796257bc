#include "collector/new_program.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "elf/file.h"
#include "shim/handoff.h"

enum { COMM_BYTES = 15, MAX_PROGRAM_HEADERS = 64 };

struct new_program new_program_at(const char *path, unsigned lacks)
{
	struct new_program program = { .lacks = lacks };
	const char *slash = strrchr(path, '/');

	text_copy(program.comm, sizeof(program.comm), slash ? slash + 1 : path, COMM_BYTES);
	if (path[0] == '/' && strlen(path) < sizeof(program.path))
		g_strlcpy(program.path, path, sizeof(program.path));
	return program;
}

static bool is_static(const struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; i < file->header.e_phnum; i++) {
		if (i == MAX_PROGRAM_HEADERS || !gelf_getphdr(file->elf, i, &header) ||
		    header.p_type == PT_INTERP)
			return false;
	}
	return true;
}

static const char *find_obstacle(const struct elf_file *file)
{
	struct stat status;

	if (file->header.e_ident[EI_CLASS] != ELFCLASS64)
		return "it is a 32-bit program, and the shim is only for 64-bit ones";
	if (is_static(file))
		return "it is linked statically. Link it dynamically, or with libaccountd.a";
	if (fstat(file->fd, &status) == 0 && status.st_mode & (S_ISUID | S_ISGID))
		return "it is setuid or setgid, so the loader ignores LD_PRELOAD. Run a copy "
		       "without that bit";
	if (fgetxattr(file->fd, "security.capability", NULL, 0) > 0)
		return "it has file capabilities, so the loader ignores LD_PRELOAD. Run a copy "
		       "without them";
	return NULL;
}

void new_program_examine(struct new_program *program, const struct target *target)
{
	int fd = target_open_proc(target, "exe");

	if (fd < 0 && program->path[0])
		fd = target_open_path(target, program->path);

	struct elf_file *file = elf_file_open(fd, program->path);

	program->obstacle = file ? find_obstacle(file) : NULL;
	elf_file_close(file);
}

const char *new_program_explain(const struct new_program *program)
{
	if (program->obstacle)
		return program->obstacle;
	switch (program->lacks) {
	case HANDOFF_LACKS_PRELOAD | HANDOFF_LACKS_LAUNCHER:
		return "its environment had lost LD_PRELOAD's libaccountd.so and ACCOUNTD_RUN. "
		       "Pass both on, or link it with libaccountd.a and pass ACCOUNTD_RUN";
	case HANDOFF_LACKS_PRELOAD:
		return "LD_PRELOAD was replaced or unset in its environment. Add to that variable, "
		       "and keep libaccountd.so first";
	case HANDOFF_LACKS_LAUNCHER:
		return "ACCOUNTD_RUN was unset in its environment, so no shim could report. Pass "
		       "that variable on";
	default:
		return "the cause is not known. The shim needs a dynamic program that gains no "
		       "privilege, can read libaccountd.so, and is given LD_PRELOAD and "
		       "ACCOUNTD_RUN";
	}
}
