#include "model/audit.h"

const char *const audit_status_names[] = { "off", "unavailable", "match", "mismatch", NULL };

json_t *audit_to_json(const struct audit *audit)
{
	return json_pack("{ss sI sI so so ss?}", "status", audit_status_names[audit->status],
			 "windows", (json_int_t)audit->windows, "mismatched_windows",
			 (json_int_t)audit->mismatched_windows, "shim_calls",
			 figure_to_json(audit->shim_calls), "probe_calls",
			 figure_to_json(audit->probe_calls), "detail",
			 audit->detail[0] ? audit->detail : NULL);
}
