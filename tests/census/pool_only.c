/* Linked into a program, this gives it a shim that reports one pool and sees no block. */
#include "accountd.h"

__attribute__((constructor)) static void open_pool(void)
{
	accountd_pool_grow(accountd_pool_open("only", 0), 1000);
}
