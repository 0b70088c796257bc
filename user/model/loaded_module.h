/* loaded_module: an executable or a library, as the loader of a process described it. */
#ifndef ACCOUNTD_MODEL_LOADED_MODULE_H
#define ACCOUNTD_MODEL_LOADED_MODULE_H

#include <stdbool.h>
#include <stdint.h>

struct loaded_module {
	uint64_t start;	   /* of its loaded segments */
	uint64_t end;	   /* of its code, or later */
	uint64_t bias;	   /* an address in the process, less the link-time address */
	char build_id[41]; /* hex; empty if it has none, and cut short if it is longer */
	char path[256];	   /* raw */
	bool only_loaded;  /* this entry is for discovery, and explains no frame */
};

#endif
