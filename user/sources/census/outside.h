/* outside: describes the anonymous memory that lies outside the heap. */
#ifndef ACCOUNTD_CENSUS_OUTSIDE_H
#define ACCOUNTD_CENSUS_OUTSIDE_H

#include "sources/census/address_map.h"

/*
 * Fills other_anon_bytes, stack_bytes and mappings from a finished sweep. unseen_bytes are those of
 * jemalloc's blocks that the shim did not see, which belong here too.
 */
void outside_report(struct terrain *terrain, int64_t unseen_bytes, struct ledger *ledger);

#endif
