/*
 * layout: where the running kernel keeps the few fields that the BPF programs read.
 *
 * libbpf's relocations would do the same, but it copies the kernel's types twice and searches them
 * all for each struct. That costs a short run several times what its audit does.
 */
#ifndef ACCOUNTD_LAYOUT_H
#define ACCOUNTD_LAYOUT_H

#include <stddef.h>

#include "bpf/wire.h"

/* Reads the kernel's types at the first call that succeeds. Safe from any thread. */
int layout_get(struct wire_layout *layout);

/*
 * From aligned BTF. -EPROTO if that is damaged, or a field is missing or is not of the size that
 * the programs read.
 */
int layout_parse(const void *btf, size_t bytes, struct wire_layout *layout);

#endif
