/* data: what the report's scripts are given, within a bounded size. types.d.ts describes it. */
#ifndef ACCOUNTD_HTML_DATA_H
#define ACCOUNTD_HTML_DATA_H

#include "recording/recording.h"

/* NULL after reporting a failure to read. */
json_t *data_of_recording(struct recording *recording, const GPtrArray *ranked);

/* The leading sites in every order, in about max_bytes, and the rest as one sum. */
json_t *data_of_sites(const struct sites *sites, size_t max_bytes);

#endif
