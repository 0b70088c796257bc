/* formats: call sites in the formats of other tools. The caller checks the stream for errors. */
#ifndef ACCOUNTD_SITES_FORMATS_H
#define ACCOUNTD_SITES_FORMATS_H

#include <stdio.h>

#include "model/sites.h"

/*
 * A gzipped profile.proto with alloc_objects, alloc_space, inuse_objects and inuse_space. The start
 * is when the sites' time was 0; or 0 if that is not known. Returns 0 or -ENOMEM.
 */
int sites_write_pprof(FILE *out, const struct sites *sites, double start_unix_s);

/* One line for each stack with live bytes, outermost frame first: "main;serve;parse 4096". */
void sites_write_folded(FILE *out, const struct sites *sites);

#endif
