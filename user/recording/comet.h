/* comet: reads DataFusion Comet's event trace, of any size, in bounded memory. */
#ifndef ACCOUNTD_RECORDING_COMET_H
#define ACCOUNTD_RECORDING_COMET_H

#include <stdio.h>

#include "recording/store.h"

#define COMET_NATIVE "native_allocated"
#define COMET_JEMALLOC "jemalloc_allocated"
#define COMET_RESERVED "comet_memory_reserved_total"

/* Returns a temporary recording of the trace, or NULL after reporting why. */
struct store *comet_import(FILE *file, const char *name);

#endif
