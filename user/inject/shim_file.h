/* shim_file: the libaccountd.so that is to be injected, and the ways to get it to a target. */
#ifndef ACCOUNTD_INJECT_SHIM_FILE_H
#define ACCOUNTD_INJECT_SHIM_FILE_H

#include <sys/stat.h>

#include "inject/objection.h"
#include "target/target.h"

struct shim_file {
	char *path;
	char *bytes;
	size_t size;
	uint64_t anchor_offset;
	struct stat status;
	struct shim_file *python; /* the bytes of libaccountd-python.so beside it, or NULL */
};

bool shim_file_open(struct shim_file *file, const char *path, struct objection *objection);
void shim_file_close(struct shim_file *file); /* also after a failure */

/* Whether the path leads to the same file in the target's root. */
bool shim_file_is_visible(const struct shim_file *file, const struct target *target);

/* Copies the file. Until the copy is whole, no loader takes it for a library. */
bool shim_file_copy(void *file, int fd);

#endif
