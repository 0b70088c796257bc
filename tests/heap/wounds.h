/*
 * wounds: damages an image as a fuzzer's input says. Each wound strikes after some number of reads,
 * as the changes of a running process do.
 */
#ifndef ACCOUNTD_TESTS_HEAP_WOUNDS_H
#define ACCOUNTD_TESTS_HEAP_WOUNDS_H

#include "heap/image.h"

enum { MAX_WOUNDS = 64 };
enum wound_kind { SET, FLIP, ADD, COPY, POINT, SWAP_OUT, WOUND_KINDS };

struct __attribute__((packed)) wound {
	uint8_t kind;
	uint8_t after_reads;
	uint16_t word; /* among those laid out, from the last: the roots are laid out late */
	uint64_t value;
};

static const struct wound *wounds;
static size_t wound_count;

static inline uint64_t written(const struct image *image, uint64_t from_last)
{
	size_t count = image->written->len;

	return g_array_index(image->written, uint64_t, count - 1 - from_last % count);
}

static inline void strike(struct image *image, const struct wound *wound)
{
	uint64_t address = written(image, wound->word), other = written(image, wound->value);
	uint64_t *word = image_word(image, address);

	switch (wound->kind % WOUND_KINDS) {
	case SET:
		*word = wound->value;
		break;
	case FLIP:
		*word ^= 1ULL << wound->value % 64;
		break;
	case ADD:
		*word += (uint64_t)(int16_t)wound->value;
		break;
	case COPY:
		*word = *image_word(image, other);
		break;
	case POINT:
		*word = other - 8;
		break;
	default:
		image_page(image, address)->swapped = true;
	}
}

static inline void strike_those_due(struct image *image)
{
	for (size_t i = 0; i < wound_count; i++) {
		if (image->reads == 1U + wounds[i].after_reads * wounds[i].after_reads / 16)
			strike(image, &wounds[i]);
	}
}

static inline void wounds_arm(struct image *image, const uint8_t *data, size_t size)
{
	wounds = (const struct wound *)data;
	wound_count = MIN(size / sizeof(*wounds), MAX_WOUNDS);
	image->before_read = strike_those_due;
}

#endif
