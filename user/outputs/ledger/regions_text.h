/* regions_text: a ledger's named mappings, as a table for people. */
#ifndef ACCOUNTD_REGIONS_TEXT_H
#define ACCOUNTD_REGIONS_TEXT_H

#include "model/ledger.h"

/*
 * Appends those of an array of struct ledger_region that grow or are a notable part of rss_bytes,
 * under a title. If none is, it appends nothing.
 */
void regions_text_append(GString *out, const char *title, const GArray *regions, figure rss_bytes,
			 int columns);

#endif
