/* settings: what the shim decides when it starts. They do not change afterwards. */
#ifndef ACCOUNTD_SETTINGS_H
#define ACCOUNTD_SETTINGS_H

#include "base/compiler.h"
#include "layout.h"

struct shim_settings {
	uint64_t sample_bytes;
	uint64_t min_size_bytes;
	uint64_t giant_bytes;
	uint64_t estimate_bytes; /* the mean between two of light mode's samples */
	uintptr_t next_malloc;
	uintptr_t first_thread; /* the thread pointer of the one that started the shim */
	enum layout_form form;	/* for the blocks of next_malloc */
	uint32_t flags;		/* enum format_flag */
	bool light;
	bool has_v8; /* whose built-in functions lie in a module, but have no unwind tables */

	/* Only these change, in an injected shim. While it is paused, no new block is recorded. */
	bool paused;
	uint64_t hooked_ns;

	uint32_t python; /* enum format_python, once an interpreter is loaded */
};

extern INTERNAL struct shim_settings settings;

#endif
