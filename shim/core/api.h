/* api: what accountd.h calls. Every function starts the shim if it has not started. */
#ifndef ACCOUNTD_API_H
#define ACCOUNTD_API_H

#define ACCOUNTD_LINKED
#include "accountd.h"
#include "base/compiler.h"
#include "format.h"

extern INTERNAL const struct accountd_api api_table;
extern INTERNAL const struct accountd_light_api api_light_table;

/* Writes the shares and pools into a new segment. */
void api_fill_segment(struct format_head *head);

struct accountd_pool *pool_open(const char *name, size_t limit_bytes);
void pool_grow(struct accountd_pool *pool, size_t bytes);
void pool_shrink(struct accountd_pool *pool, size_t bytes);
void pool_close(struct accountd_pool *pool);
void pools_fill_segment(struct format_head *head);

#endif
