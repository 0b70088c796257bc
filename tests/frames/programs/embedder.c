/* embedder LIBPYTHON CODE: loads CPython late, runs the code, unloads it, and does so again. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile kept;

static int run_once(const char *path, const char *code)
{
	void *python = dlopen(path, RTLD_NOW | RTLD_GLOBAL);

	if (!python || dlerror())
		return 1;
	((void (*)(void))dlsym(python, "Py_Initialize"))();

	int failed = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(code);

	((void (*)(void))dlsym(python, "Py_Finalize"))();
	dlclose(python);
	kept = malloc(5000);
	return failed;
}

int main(int argc, char **argv)
{
	for (int round = 0; round < 2; round++) {
		if (argc != 3 || run_once(argv[1], argv[2]))
			return 1;
	}
	return 0;
}
