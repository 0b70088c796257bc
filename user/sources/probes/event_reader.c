#include "sources/probes/event_reader.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "sources/probes/registers.h"
#include "target/memory.h"

enum { REST_PER_WORK = 50 };

/* The least rest spares the target a wake-up for each event. The longest bounds the delay. */
static const double LEAST_REST_S = 0.01, LONGEST_REST_S = 0.5;

/* The list of mappings is read again this often, and sooner for code that is not in it. */
static const double MAPS_PERIOD_S = 10, MAPS_LEAST_PERIOD_S = 0.02;

struct event_reader {
	struct target *target;
	struct site_log *log;
	struct ring_buffer *ring;
	bool is_paced;
	int wake_fd;
	GThread *thread;
	/* Atomic, and sequentially consistent: a round answers only what was asked before it. */
	int asked, answered, is_closed;

	/* Only the reader's thread uses these. */
	struct unwinder *unwinder;
	GArray *maps; /* or NULL */
	double maps_s, maps_rest_s;
	GHashTable *logged_modules;
	double round_s; /* when this round began */
};

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	const struct wire_stack_event *sent = context;
	uint64_t offset = address - sent->stack_start;

	if (offset > WIRE_STACK_BYTES || offset + sizeof(*word) > sent->stack_bytes)
		return false;
	memcpy(word, sent->stack + offset, sizeof(*word));
	return true;
}

/* Returns false if it is too soon, or the process has ended. */
static bool read_maps(struct event_reader *reader)
{
	double start_s = clock_thread_cpu_s();
	GArray *maps;

	if (clock_now_s() < reader->maps_s + reader->maps_rest_s ||
	    target_read_maps(reader->target, &maps))
		return false;
	g_clear_pointer(&reader->maps, g_array_unref);
	reader->maps = maps;
	unwinder_set_maps(reader->unwinder, maps);
	reader->maps_s = clock_now_s();
	reader->maps_rest_s =
		fmax(MAPS_LEAST_PERIOD_S, REST_PER_WORK * (clock_thread_cpu_s() - start_s));
	return true;
}

static bool is_code(const struct event_reader *reader, uint64_t address)
{
	const struct mapping *mapping =
		reader->maps ? target_find_mapping(reader->maps, address) : NULL;

	return mapping && mapping->executable;
}

/* Where there are no tables the walk guesses, and a guess that leads outside all code ends it. */
static size_t count_sound(const struct event_reader *reader, const struct unwinder_frame *frames,
			  size_t depth)
{
	size_t sound = 0;

	while (sound < depth && (frames[sound].has_table || is_code(reader, frames[sound].pc)))
		sound++;
	return sound;
}

static size_t walk(struct event_reader *reader, const struct wire_stack_event *sent,
		   struct unwinder_frame *frames, size_t max_frames)
{
	struct unwinder_start start = { .read_word = read_word, .context = (void *)sent };

	registers_to_unwinder(sent->registers, &start);
	/* After a return, the rules of the call instruction apply. */
	start.pc -= sent->has_returned;
	if (clock_now_s() > reader->maps_s + MAPS_PERIOD_S)
		read_maps(reader);

	size_t depth = unwinder_walk(reader->unwinder, &start, frames, max_frames);
	size_t sound = count_sound(reader, frames, depth);

	/* That code may be in a library that was loaded since. */
	if ((sound < depth || !depth) && read_maps(reader))
		sound = count_sound(reader, frames,
				    unwinder_walk(reader->unwinder, &start, frames, max_frames));
	return sound;
}

static void log_module(struct event_reader *reader, uint64_t address)
{
	struct loaded_module module;

	if (unwinder_find_module(reader->unwinder, address, &module) &&
	    g_hash_table_add(reader->logged_modules,
			     g_strdup_printf("%jx %s", (uintmax_t)module.start, module.path)))
		site_log_add_module(reader->log, &module);
}

/* Returns the stack's id, or 0. As with the shim, its first frame is the function's caller. */
static uint32_t log_stack(struct event_reader *reader, const struct wire_stack_event *sent)
{
	struct unwinder_frame frames[SITE_LOG_MAX_FRAMES + 1];
	uint64_t return_addresses[SITE_LOG_MAX_FRAMES];
	size_t first = !sent->has_returned, count = 0;
	size_t depth = walk(reader, sent, frames, first + SITE_LOG_MAX_FRAMES);

	for (size_t i = first; i < depth; i++)
		return_addresses[count++] = unwinder_frame_address(&frames[i]) + 1;

	uint32_t id = site_log_find_stack(reader->log, return_addresses, count);

	for (size_t i = 0; !id && i < count; i++)
		log_module(reader, return_addresses[i] - 1);
	return id ?: site_log_add_stack(reader->log, return_addresses, count);
}

static int take_event(void *context, void *data, size_t bytes)
{
	struct event_reader *reader = context;
	const struct wire_event *event = data;
	uint32_t stack_id = bytes == sizeof(struct wire_stack_event) ? log_stack(reader, data) : 0;
	double time_s = clock_from_monotonic_ns(event->time_ns);

	if (event->effect == WIRE_ALLOC)
		site_log_add_block(reader->log,
				   &(struct logged_block){
					   event->sample, event->address, (int64_t)event->bytes,
					   (int64_t)event->mean_bytes, time_s, stack_id });
	else if (event->effect == WIRE_FREE)
		site_log_free_block(reader->log, event->sample);
	else
		mapping_table_apply(site_log_mappings(reader->log),
				    (struct mapping_call){ stack_id, event->address,
							   page_ceiling(event->bytes), time_s });
	/* A busy target refills the ring as fast as it is read, so the round ends here. */
	return time_s > reader->round_s || g_atomic_int_get(&reader->is_closed) ? -EAGAIN : 0;
}

static void *run(void *data)
{
	struct event_reader *reader = data;
	struct pollfd fds[] = { { .fd = reader->wake_fd, .events = POLLIN },
				{ .fd = ring_buffer__epoll_fd(reader->ring), .events = POLLIN } };
	eventfd_t wakes;

	while (!g_atomic_int_get(&reader->is_closed)) {
		int asked = g_atomic_int_get(&reader->asked);
		double start_s = clock_thread_cpu_s();

		reader->round_s = clock_now_s();
		ring_buffer__consume(reader->ring);
		g_atomic_int_set(&reader->answered, asked);

		double rest_s = reader->is_paced * REST_PER_WORK * (clock_thread_cpu_s() - start_s);

		poll(fds, 1, (int)lround(1e3 * CLAMP(rest_s, LEAST_REST_S, LONGEST_REST_S)));
		poll(fds, G_N_ELEMENTS(fds), -1);
		eventfd_read(reader->wake_fd, &wakes);
	}
	return NULL;
}

int event_reader_open(struct target *target, const struct bpf_map *ring, struct site_log *log,
		      bool is_paced, struct event_reader **opened)
{
	struct event_reader *reader = g_new0(struct event_reader, 1);

	reader->ring = ring_buffer__new(bpf_map__fd(ring), take_event, reader, NULL);
	reader->wake_fd = reader->ring ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	if (reader->wake_fd < 0) {
		int error = -errno;

		ring_buffer__free(reader->ring);
		g_free(reader);
		return error;
	}
	reader->target = target;
	reader->log = log;
	reader->is_paced = is_paced;
	reader->unwinder = unwinder_new(target);
	reader->maps_s = -INFINITY;
	reader->logged_modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	reader->thread = g_thread_new("unwinder", run, reader);
	*opened = reader;
	return 0;
}

bool event_reader_catch_up(struct event_reader *reader, int *ticket)
{
	if (!*ticket) {
		*ticket = g_atomic_int_add(&reader->asked, 1) + 1;
		eventfd_write(reader->wake_fd, 1);
	}
	return g_atomic_int_get(&reader->answered) >= *ticket;
}

void event_reader_close(struct event_reader *reader)
{
	if (!reader)
		return;
	g_atomic_int_set(&reader->is_closed, true);
	eventfd_write(reader->wake_fd, 1);
	g_thread_join(reader->thread);
	ring_buffer__free(reader->ring);
	close(reader->wake_fd);
	unwinder_free(reader->unwinder);
	g_clear_pointer(&reader->maps, g_array_unref);
	g_hash_table_unref(reader->logged_modules);
	g_free(reader);
}
