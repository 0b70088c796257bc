/* machine: all that the shim knows of the processor: DWARF's numbers for two registers. */
#ifndef ACCOUNTD_MACHINE_H
#define ACCOUNTD_MACHINE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { MACHINE_FRAME_POINTER = 6, MACHINE_STACK_POINTER = 7 };
#define MACHINE_CODE_MASK UINT64_MAX
#elif defined(__aarch64__)
enum { MACHINE_FRAME_POINTER = 29, MACHINE_STACK_POINTER = 31 };
#define MACHINE_CODE_MASK ((UINT64_C(1) << 48) - 1) /* above it, a return address may be signed */
#else
#error "the shim supports x86-64 and arm64"
#endif

#endif
