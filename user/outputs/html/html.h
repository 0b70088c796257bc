/* html: a recording as one HTML report that needs no other file and no network. */
#ifndef ACCOUNTD_HTML_H
#define ACCOUNTD_HTML_H

#include <stdio.h>

#include "recording/recording.h"

/*
 * The processes are those of overview_rank(). Reports a failure to read; the caller checks the
 * stream for errors.
 */
int html_write(FILE *out, struct recording *recording, const GPtrArray *ranked);

#endif
