/*
 * symbolizer: turns the addresses of one process into functions, files and lines.
 *
 * Files are opened only through the target, checked by build id, and shared between processes. A
 * handle is reference-counted and safe from any thread. A look-up may read a large file.
 */
#ifndef ACCOUNTD_ELF_SYMBOLIZER_H
#define ACCOUNTD_ELF_SYMBOLIZER_H

#include "model/loaded_module.h"
#include "model/script_frames.h"
#include "model/sites.h"
#include "target/target.h"

struct symbols;

enum naming {
	NAMING_ALL,
	/*
	 * Leaves frames in the standard libraries as module and offset, since titles skip them.
	 * Every stack passes through libc, whose debug file takes longer to read than most
	 * programs'.
	 */
	NAMING_TITLES,
};

struct symbols *symbols_new(struct target *target, enum naming naming);
struct symbols *symbols_ref(struct symbols *symbols);
void symbols_unref(struct symbols *symbols); /* NULL is fine */

/*
 * Takes over an array of struct loaded_module, and opens those that are new, so that deleting one
 * later loses nothing. It is quick.
 */
void symbols_update(struct symbols *symbols, GArray *modules);

/* Says where the names of interpreted frames are. Only the first call counts. */
void symbols_use_scripts(struct symbols *symbols, struct script_frames *scripts);

/*
 * A new array of struct frame, innermost first, with as many names as the handle was asked for. The
 * strings belong to the handle. A frame's offset lies within the call, where addr2line wants it.
 */
GArray *symbols_resolve_stack(struct symbols *symbols, const uint64_t *return_addresses,
			      size_t depth);

/*
 * Names the call that returns to an address of a running target: "parse (request.c:41) in
 * libfoo.so", else "libfoo.so+0x1a2b", else the address. The text is clean; free it with g_free().
 */
char *symbols_name_caller(const struct target *target, uint64_t return_address);

#endif
