/* A library with some data of its own, which incident.c loads again and again. */
char table[32 << 10] = { 1 };

__attribute__((constructor)) static void fill(void)
{
	for (unsigned i = 0; i < sizeof(table); i++)
		table[i] = (char)i;
}
