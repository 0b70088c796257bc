#include "base/units.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unit {
	const char *name;
	long double scale;
};

/* A long double holds every 64-bit integer, so plain byte counts stay exact. */
static int parse(const char *text, const struct unit *units, long double *value)
{
	g_autofree char *copy = g_strstrip(g_strdup(text));
	size_t digits = strspn(copy, "0123456789.");
	g_autofree char *number = g_strndup(copy, digits);
	const char *name = g_strchug(copy + digits);
	char *end;

	*value = strtold(number, &end);
	if (end == number || *end)
		return -EINVAL;
	for (; units->name; units++) {
		if (g_ascii_strcasecmp(name, units->name) == 0) {
			*value *= units->scale;
			return *value < 0x1p62L ? 0 : -ERANGE;
		}
	}
	return -EINVAL;
}

int units_parse_size(const char *text, int64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	   { "b", 1 },	      { "k", 0x1p10 },	 { "kib", 0x1p10 },
		{ "kb", 1e3 },	   { "m", 0x1p20 },   { "mib", 0x1p20 }, { "mb", 1e6 },
		{ "g", 0x1p30 },   { "gib", 0x1p30 }, { "gb", 1e9 },	 { "t", 0x1p40 },
		{ "tib", 0x1p40 }, { "tb", 1e12 },    { NULL, 0 },
	};
	long double value;
	int err = parse(text, units, &value);

	if (!err)
		*bytes = llroundl(value);
	return err;
}

int units_parse_duration(const char *text, double *seconds)
{
	static const struct unit units[] = {
		{ "us", 1e-6L }, { "ms", 1e-3L }, { "s", 1 },	  { "", 1 },   { "m", 60 },
		{ "min", 60 },	 { "h", 3600 },	  { "d", 86400 }, { NULL, 0 },
	};
	long double value;
	int err = parse(text, units, &value);

	if (!err)
		*seconds = (double)value;
	return err;
}

int units_parse_percent(const char *text, double *fraction)
{
	static const struct unit units[] = { { "%", 0.01L }, { NULL, 0 } };
	long double value;
	int err = parse(text, units, &value);

	if (!err)
		*fraction = (double)value;
	return err;
}

struct units_text units_bytes(int64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct units_text out = { "-" };
	double value = (double)bytes;
	size_t unit = 0;

	if (bytes == INT64_MIN)
		return out;
	for (; fabs(value) >= 1023.5; unit++)
		value /= 1024;

	int decimals = unit == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;

	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, names[unit]);
	return out;
}

struct units_text units_count(int64_t count)
{
	struct units_text out = { "-" };
	char digits[24];
	char *at = out.text;

	if (count == INT64_MIN)
		return out;

	int length = snprintf(digits, sizeof(digits), "%" PRId64, count);

	for (int i = 0; i < length; i++) {
		if (i > (count < 0) && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}

struct units_text units_seconds(double seconds)
{
	struct units_text out;
	double whole = round(seconds);

	if (seconds < 0.9995)
		snprintf(out.text, sizeof(out.text), "%.0f ms", seconds * 1e3);
	else if (seconds < 120)
		snprintf(out.text, sizeof(out.text), "%.1f s", seconds);
	else if (whole < 3600)
		snprintf(out.text, sizeof(out.text), "%.0f min %.0f s", floor(whole / 60),
			 fmod(whole, 60));
	else
		snprintf(out.text, sizeof(out.text), "%.0f h %.0f min", floor(whole / 3600),
			 floor(fmod(whole, 3600) / 60));
	return out;
}
