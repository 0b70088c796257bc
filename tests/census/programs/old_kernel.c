/* old_kernel COMMAND...: runs a command as on a kernel without PAGEMAP_SCAN. */
#include <unistd.h>

#include "census/old_kernel.h"

int main(int argc, char **argv)
{
	if (argc > 1 && !refuse_pagemap_scan())
		execv(argv[1], argv + 1);
	return 127;
}
