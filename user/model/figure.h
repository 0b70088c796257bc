/* figure: a measured integer, or the absence of one. What was not measured is never 0. */
#ifndef ACCOUNTD_FIGURE_H
#define ACCOUNTD_FIGURE_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int64_t figure;

#define FIGURE_ABSENT INT64_MIN

static inline bool figure_known(figure value)
{
	return value != FIGURE_ABSENT;
}

static inline int64_t figure_or_zero(figure value)
{
	return figure_known(value) ? value : 0;
}

/* Absent if either is, or if a forged figure would overflow. */
static inline figure figure_minus(figure a, figure b)
{
	figure difference;

	if (!figure_known(a) || !figure_known(b) || __builtin_sub_overflow(a, b, &difference))
		return FIGURE_ABSENT;
	return difference;
}

static inline json_t *figure_to_json(figure value)
{
	return figure_known(value) ? json_integer(value) : json_null();
}

/* One figure of a struct, under its public name. A table of them ends with a NULL name. */
struct figure_field {
	const char *name;
	size_t offset;
	const char *help;
};

#define FIGURE_FIELD(type, member, help)                                                           \
	{                                                                                          \
#member, offsetof(type, member), help                                              \
	}

static inline figure figure_get(const void *record, const struct figure_field *field)
{
	return *(const figure *)((const char *)record + field->offset);
}

/* Makes every figure of the table absent. */
void figures_clear(void *record, const struct figure_field *fields);

/* Sets every figure of the table in a JSON object, and returns the object. */
json_t *figures_to_json(json_t *object, const void *record, const struct figure_field *fields);

json_t *records_to_json(GArray *records, json_t *(*to_json)(const void *record));

#endif
