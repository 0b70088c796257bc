/* audit: how the shim's counts compared with the probes'. A plain value. */
#ifndef ACCOUNTD_AUDIT_H
#define ACCOUNTD_AUDIT_H

#include "model/figure.h"

enum audit_status { AUDIT_OFF, AUDIT_UNAVAILABLE, AUDIT_MATCH, AUDIT_MISMATCH };

struct audit {
	enum audit_status status;
	int64_t windows;
	int64_t mismatched_windows;
	figure shim_calls;
	figure probe_calls;
	char detail[400]; /* why it is unavailable and the remedy, or who bypassed the shim */
};

extern const char *const audit_status_names[]; /* ending with NULL */
json_t *audit_to_json(const struct audit *audit);

#endif
