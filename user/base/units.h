/* units: sizes, durations and percentages, as people type and read them. Pure functions. */
#ifndef ACCOUNTD_UNITS_H
#define ACCOUNTD_UNITS_H

#include <stdint.h>

/* Each returns 0, -EINVAL or -ERANGE, ignores surrounding spaces, and refuses negative values. */
int units_parse_size(const char *text, int64_t *bytes);	     /* 4096, 64K, 64KiB, 1.5GB, 10 mb */
int units_parse_duration(const char *text, double *seconds); /* 100ms, 2s, 5min, 1h, 1d */
int units_parse_percent(const char *text, double *fraction); /* 5% */

/* Returned by value, so that a call can stand in a printf: units_bytes(n).text. */
struct units_text {
	char text[32];
};

/* An absent figure reads "-". */
struct units_text units_bytes(int64_t bytes);	 /* 1.50 GiB, -12 B */
struct units_text units_count(int64_t count);	 /* 1,234,567 */
struct units_text units_seconds(double seconds); /* 250 ms, 12.5 s, 3 h 20 min */

#endif
