/* opener dlopen|dlmopen LIBRARY FUNCTION exit|_exit|wait: calls FUNCTION(1000) 20,000 times. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 5)
		return 2;

	void *library = strcmp(argv[1], "dlopen") == 0 ? dlopen(argv[2], RTLD_NOW)
						       : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
	void *(*function)(size_t bytes) = library ? dlsym(library, argv[3]) : NULL;

	if (!function)
		return 1;
	for (int i = 0; i < 20000; i++)
		function(1000);
	if (strcmp(argv[4], "wait") == 0) {
		puts("ready");
		fflush(stdout);
		pause();
	}
	if (strcmp(argv[4], "_exit") == 0)
		_exit(0);
	return 0;
}
