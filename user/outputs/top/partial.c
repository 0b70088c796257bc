#include "outputs/top/rows.h"

__attribute__((weak)) bool process_balance_is_partial(const struct process *process)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		if (g_array_index(process->warnings, struct warning, i).effect ==
		    WARNING_BALANCE_PARTIAL)
			return true;
	}
	return false;
}
