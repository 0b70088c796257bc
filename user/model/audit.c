#include "model/audit.h"

const char *const audit_status_names[] = { "off", "unavailable", "match", "mismatch", NULL };

const char *audit_status_name(enum audit_status status)
{
	return audit_status_names[status];
}

json_t *audit_to_json(const struct audit *audit)
{
	return json_pack("{ss sI sI so so ss?}", "status", audit_status_name(audit->status),
			 "windows", (json_int_t)audit->windows, "mismatched_windows",
			 (json_int_t)audit->mismatched_windows, "shim_calls",
			 figure_to_json(audit->shim_calls), "probe_calls",
			 figure_to_json(audit->probe_calls), "detail",
			 audit->detail[0] ? audit->detail : NULL);
}
