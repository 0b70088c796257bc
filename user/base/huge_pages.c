#include "base/huge_pages.h"

#include <stdbool.h>
#include <sys/prctl.h>

static bool changed;

void huge_pages_refuse(void)
{
	if (prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L) == 0)
		changed = prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L) == 0;
}

void huge_pages_restore(void)
{
	if (changed)
		prctl(PR_SET_THP_DISABLE, 0L, 0L, 0L, 0L);
}
