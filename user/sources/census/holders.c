#include "sources/census/holders.h"
#include "target/memory.h"

#include <math.h>
#include <stdlib.h>

/* With --sample 1 every block is a sample, and the pins need far fewer. */
enum { MOST_PINS = 10, MOST_SAMPLES = 1 << 17, MOST_HALVINGS = 32 };

/* A forged segment can hold any weight. */
static const double MOST_BYTES = 1e18;

struct held_sample {
	uint64_t address; /* first, for compare_starts() */
	double weight;
	uint32_t stack_id;
	/* Of the block itself, in spans that are mostly empty. */
	double live_bytes;
	double pinned_bytes;
};

struct sampled_piece {
	struct held_sample *sample;
	int64_t live, footprint;
};

/* True of one address in 2^halvings, and then also for any fewer halvings. */
static bool survives(uint64_t address, unsigned halvings)
{
	uint64_t hash = address * UINT64_C(0x9e3779b97f4a7c15);

	hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return hash <= UINT64_MAX >> halvings;
}

/* Drops half of the samples, and lets each of the rest stand for twice as much. */
static void halve(struct holders *holders)
{
	struct held_sample *samples = (struct held_sample *)holders->samples->data;
	guint kept = 0;

	holders->halvings++;
	for (guint i = 0; i < holders->samples->len; i++) {
		samples[i].weight *= 2;
		if (survives(samples[i].address, holders->halvings))
			samples[kept++] = samples[i];
	}
	g_array_set_size(holders->samples, kept);
}

static bool keep_sample(void *context, const struct segment_sample *from)
{
	struct holders *holders = context;

	if (holders->samples->len >= MOST_SAMPLES && holders->halvings < MOST_HALVINGS)
		halve(holders);

	struct held_sample sample = { from->address, ldexp(from->weight, (int)holders->halvings),
				      from->stack_id, 0, 0 };

	if (survives(from->address, holders->halvings) && holders->samples->len < MOST_SAMPLES)
		g_array_append_val(holders->samples, sample);
	return true;
}

static int by_stack(const void *left, const void *right)
{
	const struct held_sample *a = left, *b = right;

	return (a->stack_id > b->stack_id) - (a->stack_id < b->stack_id);
}

static int by_pinned_bytes(const void *left, const void *right)
{
	const struct ledger_pin *a = left, *b = right;

	return (a->pinned_bytes < b->pinned_bytes) - (a->pinned_bytes > b->pinned_bytes);
}

int holders_open(struct holders *holders, const struct segment *segment)
{
	int err;

	*holders = (struct holders){
		.samples = g_array_new(FALSE, FALSE, sizeof(struct held_sample)),
		.sampled = g_array_new(FALSE, FALSE, sizeof(struct sampled_piece)),
	};
	err = segment_visit_samples(segment, keep_sample, holders);
	g_array_sort(holders->samples, compare_starts);
	return err;
}

void holders_close(struct holders *holders)
{
	g_array_unref(holders->samples);
	g_array_unref(holders->sampled);
}

void holders_add_sampled(struct holders *holders, const struct table_block *block, int64_t live,
			 int64_t footprint)
{
	struct held_sample key = { .address = block->address };
	struct sampled_piece piece = { NULL, live, footprint };

	if (holders->samples->len)
		piece.sample = bsearch(&key, holders->samples->data, holders->samples->len,
				       sizeof(key), compare_starts);
	if (piece.sample)
		g_array_append_val(holders->sampled, piece);
}

void holders_close_span(struct holders *holders, int64_t resident, int64_t footprints)
{
	double held_per_byte = footprints ? (double)resident / (double)footprints : 0;
	int64_t left = resident;

	while (holders->present_count) {
		size_t class = holders->present[--holders->present_count];
		int64_t held =
			holders->present_count
				? (int64_t)((double)holders->footprints[class] * held_per_byte)
				: left;

		holders->classes[class].held_bytes += held;
		holders->footprints[class] = 0;
		left -= held;
	}
	if (!holders->sampled->len)
		return;
	for (size_t i = 0; held_per_byte > 2 && i < holders->sampled->len; i++) {
		const struct sampled_piece *piece =
			&g_array_index(holders->sampled, struct sampled_piece, i);

		piece->sample->live_bytes += (double)piece->live;
		piece->sample->pinned_bytes += (double)piece->footprint * (held_per_byte - 1);
	}
	g_array_set_size(holders->sampled, 0);
}

static int64_t largest_of_class(size_t class)
{
	if (class <= 8)
		return class ? 16 * (int64_t) class : 8;
	return (int64_t)(5 + (class - 9) % 4) << (5 + (class - 9) / 4);
}

static void report_pins(GArray *samples, struct ledger *ledger)
{
	g_array_sort(samples, by_stack);
	for (size_t i = 0; i < samples->len;) {
		struct ledger_pin pin = { g_array_index(samples, struct held_sample, i).stack_id, 0,
					  0 };
		double live = 0, pinned = 0;

		for (; i < samples->len; i++) {
			const struct held_sample *sample =
				&g_array_index(samples, struct held_sample, i);

			if (sample->stack_id != pin.stack_id)
				break;
			live += sample->weight * sample->live_bytes;
			pinned += sample->weight * sample->pinned_bytes;
		}
		if (!(pinned >= 1 && pinned < MOST_BYTES && live >= 0 && live < MOST_BYTES))
			continue;
		/* An estimate from few samples can exceed what there is to explain. */
		pin.live_bytes = MIN((int64_t)live, ledger->live_bytes);
		pin.pinned_bytes = MIN((int64_t)pinned, ledger->slack_bytes);
		g_array_append_val(ledger->pins, pin);
	}
	g_array_sort(ledger->pins, by_pinned_bytes);
	g_array_set_size(ledger->pins, MIN(ledger->pins->len, MOST_PINS));
}

void holders_report(struct holders *holders, struct ledger *ledger)
{
	for (size_t i = 0; i < HOLDERS_CLASSES; i++) {
		if (!holders->classes[i].blocks)
			continue;
		holders->classes[i].block_bytes = largest_of_class(i);
		g_array_append_val(ledger->classes, holders->classes[i]);
	}
	report_pins(holders->samples, ledger);
}
