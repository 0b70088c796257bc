/*
 * cxx_types: the class of a C++ object that has virtual functions, from the RTTI that the Itanium
 * ABI prescribes. It needs no symbols. One thread uses a handle at a time.
 *
 *   block  -> [vptr ...]
 *   vtable    [offset to top: 0][typeinfo] vptr -> [functions ...]
 *   typeinfo  [vptr of a class of __cxxabiv1][name] -> "N4shop5OrderE"
 *
 * All but the block must lie in the constant part of a module, so a name is never a program's data.
 */
#ifndef ACCOUNTD_RUNTIMES_CXX_TYPES_H
#define ACCOUNTD_RUNTIMES_CXX_TYPES_H

#include "target/memory.h"

struct cxx_types *cxx_types_new(struct memory *memory);
void cxx_types_free(struct cxx_types *types);

/* Clean text that lives as long as the handle, with "[]" after it for an array; or NULL. */
const char *cxx_types_name(struct cxx_types *types, uint64_t block, uint64_t block_bytes,
			   uint64_t first_word);

#endif
