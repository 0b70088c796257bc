/* allocator: one allocator found among a process's mapped files. A plain value. */
#ifndef ACCOUNTD_ALLOCATOR_H
#define ACCOUNTD_ALLOCATOR_H

#include "model/figure.h"

enum allocator_use { ALLOCATOR_USE_UNKNOWN, ALLOCATOR_SERVING, ALLOCATOR_IDLE };
extern const char *const allocator_use_names[]; /* ending with NULL */

struct allocator {
	char name[16];	 /* glibc, jemalloc, mimalloc or tcmalloc */
	char prefix[32]; /* of its entry points, such as je_ */
	char path[256];
	enum allocator_use use;
	bool covered;		  /* by the balance */
	char settings_prefix[32]; /* of the variable that configures it, in lower case */
};

#endif
