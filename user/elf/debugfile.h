/*
 * debugfile: finds the separate debug file of an ELF file, inside a target's own root.
 *
 * It never uses the network. Safe from any thread; it reads files, so call it from a job.
 */
#ifndef ACCOUNTD_ELF_DEBUGFILE_H
#define ACCOUNTD_ELF_DEBUGFILE_H

#include <libelf.h>

#include "target/target.h"

/* In hex, or NULL if it has none; free it with g_free(). */
char *debugfile_build_id(Elf *elf);

/*
 * Looks by build id under /usr/lib/debug, then by .gnu_debuglink beside path. Returns a descriptor
 * of a file with the same build id (or, where there is none, the link's checksum), or -ENOENT.
 */
int debugfile_open(const struct target *target, Elf *elf, const char *path);

/* The same for the file of shared entries that dwz makes, given its name and build id. */
int debugfile_open_shared(const struct target *target, const char *path, const void *build_id,
			  size_t build_id_bytes);

#endif
