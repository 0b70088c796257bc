/* registers: how the kernel lays out a probed thread's registers, on each processor. */
#ifndef ACCOUNTD_SOURCES_PROBES_REGISTERS_H
#define ACCOUNTD_SOURCES_PROBES_REGISTERS_H

#include "bpf/wire.h"
#include "elf/unwinder.h"

/* How much of pt_regs a probe must copy. */
extern const size_t registers_bytes;

/* Sets the program counter and the registers from such a copy. */
void registers_to_unwinder(const __u64 *copy, struct unwinder_start *start);

#endif
