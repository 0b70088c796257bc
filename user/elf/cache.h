/*
 * elf_cache: what has been learned from ELF files, so that a file is analysed once however many
 * processes map it. Safe from any thread. A miss reads the file, which may be slow.
 */
#ifndef ACCOUNTD_ELF_CACHE_H
#define ACCOUNTD_ELF_CACHE_H

#include "elf/file.h"
#include "model/loaded_module.h"
#include "target/target.h"

/* One thing to learn from a file. The result is a GLib atomic reference-counted box. */
struct elf_analysis {
	void *(*run)(struct elf_file *file, const struct target *target); /* takes over the file */
	GDestroyNotify unref;
	unsigned max_cached; /* beyond this, the result that was used longest ago is dropped */
};

/* Takes over the descriptor. Returns a reference, or NULL if it is negative or not ELF. */
void *elf_cache_get(const struct elf_analysis *analysis, const struct target *target, int fd,
		    const char *path);

/*
 * The same for a module of a process that may have ended. Returns NULL if the file was not seen
 * before, and is gone or has been replaced by one with another build id.
 */
void *elf_cache_get_loaded(const struct elf_analysis *analysis, const struct target *target,
			   const struct loaded_module *module);

#endif
