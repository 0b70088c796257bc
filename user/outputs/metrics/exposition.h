/*
 * exposition: a snapshot in Prometheus's text format, written a metric at a time so that a slow
 * reader holds little memory. One thread uses an exposition at a time.
 */
#ifndef ACCOUNTD_EXPOSITION_H
#define ACCOUNTD_EXPOSITION_H

#include "outputs/metrics/snapshot.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition;

/* Takes over a reference to the snapshot. */
struct exposition *exposition_open(struct snapshot *snapshot);

/* Returns how many bytes it gave, and 0 at the end. */
size_t exposition_read(struct exposition *exposition, char *buffer, size_t bytes);

void exposition_close(struct exposition *exposition);

#endif
