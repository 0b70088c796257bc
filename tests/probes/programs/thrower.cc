// Answers as puppet.c does. For each line it uses every form of new and delete, and catches a
// bad_alloc if it was given an argument.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <unistd.h>

static long balance, allocs, frees;
static void *volatile kept;

static void *counted(void *block, bool freed, size_t bytes)
{
	allocs++;
	frees += freed;
	balance += freed ? 0 : static_cast<long>(bytes);
	return block;
}

static void use_every_form()
{
	const std::align_val_t aligned{ 128 };

	operator delete(counted(operator new(24), true, 24));
	operator delete(counted(operator new(40), true, 40), 40);
	operator delete[](counted(operator new[](56), true, 56));
	operator delete[](counted(operator new[](72, std::nothrow), true, 72), 72);
	operator delete(counted(operator new(256, aligned), true, 256), aligned);
	operator delete[](counted(operator new[](384, aligned), true, 384), 384, aligned);
	kept = counted(operator new(1000), false, 1000);
	kept = counted(operator new[](70000), false, 70000);
	kept = counted(operator new(512, aligned, std::nothrow), false, 512);
}

static void catch_bad_alloc()
{
	try {
		kept = operator new (size_t{ 1 } << 62);
		abort();
	} catch (const std::bad_alloc &) {
		kept = nullptr;
	}
}

int main(int argc, char **)
{
	char line[128];

	do {
		int length =
			snprintf(line, sizeof(line), "%ld %ld %ld 0\n", balance, allocs, frees);

		if (write(STDOUT_FILENO, line, length) != length)
			return 1;
		if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
			return 0;
		if (argc > 1)
			catch_bad_alloc();
		use_every_form();
	} while (true);
}
