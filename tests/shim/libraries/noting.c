/* A plug-in with a shim of its own. */
#define ACCOUNTD_LINKED
#include "accountd.h"

void work(void)
{
	static long block[8];

	accountd_note_alloc(block, sizeof(block));
	accountd_note_free(block);
}
