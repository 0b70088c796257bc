/*
 * event_reader: takes a tracer's events from its ring (bpf/events.h), unwinds the stacks that come
 * with them, and writes them to a site log. It has a thread of its own, since reading a file's
 * unwind tables is slow, and the tracer's thread must detach on time.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_EVENT_READER_H
#define ACCOUNTD_SOURCES_PROBES_EVENT_READER_H

#include <bpf/libbpf.h>

#include "model/site_log.h"
#include "target/target.h"

struct event_reader;

/*
 * Borrows the target and the log. A paced reader rests so as to stay near 2% of a core. The ring
 * then fills, which makes the probes sample fewer blocks.
 */
int event_reader_open(struct target *target, const struct bpf_map *ring, struct site_log *log,
		      bool is_paced, struct event_reader **reader);

/*
 * Asks for the events so far to be read at once, and says whether they have been. Call it with a
 * ticket of 0, and then with the same ticket until they have. For any thread; it does not wait.
 */
bool event_reader_catch_up(struct event_reader *reader, int *ticket);

void event_reader_close(struct event_reader *reader); /* NULL is fine */

#endif
