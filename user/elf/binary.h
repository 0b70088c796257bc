/*
 * binary: one executable or library, held open so that it can be read after it is deleted.
 *
 * Its symbols are read at the first look-up, and never mapped: a file that shrinks under a mapping
 * would kill the collector. A handle is counted and safe from any thread.
 */
#ifndef ACCOUNTD_ELF_BINARY_H
#define ACCOUNTD_ELF_BINARY_H

#include "model/sites.h"
#include "target/target.h"

struct binary;

/* Takes over the descriptor. NULL if it is no ELF file. */
struct binary *binary_adopt(int fd, const char *path);
struct binary *binary_ref(struct binary *binary);
void binary_unref(struct binary *binary); /* NULL is fine */

const char *binary_build_id(const struct binary *binary); /* or NULL */

/* The address, as the file numbers them, at which a byte of the file is loaded. */
uint64_t binary_address_of(struct binary *binary, uint64_t file_offset);

/*
 * The struct frame of an address as the file numbers them: at least one, innermost first. They
 * belong to the binary. A separate debug file is looked for in the target's root.
 */
const GArray *binary_frames(struct binary *binary, const struct target *target, uint64_t address);

#endif
