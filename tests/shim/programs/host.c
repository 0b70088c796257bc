/* host LIBRARY SCENARIO: a C program whose C++ runtime comes with a plug-in, out of global scope.
 */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv)
{
	check_equal(argc, 3);

	void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);

	check(plugin);
	return ((int (*)(const char *))dlsym(plugin, "run_operators"))(argv[2]);
}
