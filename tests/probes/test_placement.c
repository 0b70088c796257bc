/* Where probes go, on functions whose instructions are known because they are written here. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>
#include <unistd.h>

#include <cmocka.h>

#include "elf/code.h"
#include "sources/probes/returns.h"

/* NAME_probe labels the instruction that must get the probe. */
#define SAMPLE(name, before, after)                                                                \
	__asm__(".globl " #name ", " #name "_probe, " #name "_end\n.pushsection .text\n" #name     \
		":" before "\n" #name "_probe:" after "\n" #name "_end:\n.popsection");            \
	extern const char name[], name##_probe[], name##_end[] /* NOLINT(bugprone-macro-*) */

#ifdef __x86_64__
SAMPLE(pushes, "", "push %r12; pop %r12; ret");
SAMPLE(branches, "endbr64; cmp $4096, %rdi", "ja 1f; ret; 1: ret");
SAMPLE(moves, "mov %rdi, %r9; xor %edi, %edi", "jz 1f; 1: ret");
SAMPLE(clobbers, "", "shr $3, %rdi; jz 1f; 1: ret");
SAMPLE(truncates, "", "mov %edi, %eax; xor %edi, %edi; jz 1f; 1: ret");
SAMPLE(multiplies, "", "mul %rsi; jo 1f; 1: ret");
SAMPLE(reserves, "", "sub $8, %rsp; jz 1f; 1: add $8, %rsp; ret");
SAMPLE(loops, "", "xor %eax, %eax; 1: inc %eax; jnz 1b; ret");
SAMPLE(switches, "", "test %rdi, %rdi; jz 1f; jmp *%rax; 1: ret");
SAMPLE(returns, "", "xor %eax, %eax; ret; jmp returns");
SAMPLE(cold, "", "jmp rejoins + 2");
SAMPLE(rejoins, "", "xor %eax, %eax; test %rdi, %rdi; jz cold; ret");
SAMPLE(leaves, "test %rdi, %rdi", "jz branches; ret");
#define SAVED_AT(x86_64, aarch64) offsetof(struct user_regs_struct, x86_64)
enum { RETURN_BYTES = 1 };
#else
SAMPLE(branches, "hint 34; cmp x0, 4096; mrs x9, tpidr_el0", "b.hi 1f; ret; 1: ret");
SAMPLE(clobbers, "", "lsr x0, x0, 3; cbz x0, 1f; 1: ret");
SAMPLE(truncates, "", "mov w0, w0; cbz x0, 1f; 1: ret");
SAMPLE(multiplies, "", "mul x2, x0, x1; cbz x2, 1f; 1: ret");
SAMPLE(reserves, "", "sub sp, sp, 16; cbz x0, 1f; 1: add sp, sp, 16; ret");
SAMPLE(signs, "", "hint 25; cbz x0, 1f; 1: hint 29; ret");
SAMPLE(loops, "", "mov x9, 0; 1: adds x9, x9, 1; b.ne 1b; ret");
SAMPLE(switches, "", "cmp x0, 0; b.eq 1f; br x9; 1: ret");
SAMPLE(returns, "", "mov x9, 0; ret; b returns");
SAMPLE(cold, "", "b rejoins + 4");
SAMPLE(rejoins, "", "mov x9, 0; cmp x0, 0; b.eq cold; ret");
SAMPLE(leaves, "mov x9, x0", "tbz x9, 1, branches; ret");
#define SAVED_AT(x86_64, aarch64) offsetof(struct user_regs_struct, aarch64)
enum { RETURN_BYTES = 4 };
#endif

extern const char __executable_start[];
static struct elf_file *file;
static GArray *found_returns;

static uint64_t linked(const char *address)
{
	return address - __executable_start + g_array_index(file->segments, GElf_Phdr, 0).p_vaddr;
}

static struct placement place(const char *start, const char *probe, const char *end, int arguments)
{
	g_autoptr(GArray) slots = elf_file_slots(file);
	struct function function = { linked(start), end - start };

	assert_true(function.size > 0);
	g_array_set_size(found_returns, 0);

	struct placement placement = code_place(file, slots, function, arguments, found_returns);

	assert_int_equal(placement.address, linked(probe));
	return placement;
}

#define PLACE(name, arguments) place(name, name##_probe, name##_end, arguments)

static void a_probe_slides_to_the_first_emulated_instruction(void **state)
{
	(void)state;
#ifdef __x86_64__
	assert_true(PLACE(pushes, 1).emulated);
#endif
	assert_true(PLACE(branches, 1).emulated);
	assert_int_equal(PLACE(branches, 2).registers[1], SAVED_AT(rsi, regs[1]));
}

#ifdef __x86_64__
static void an_argument_is_followed_to_its_copy(void **state)
{
	(void)state;
	assert_int_equal(PLACE(moves, 1).registers[0], offsetof(struct user_regs_struct, r9));
}
#else
static void a_probe_stays_before_the_return_address_is_signed(void **state)
{
	(void)state;
	assert_false(PLACE(signs, 1).emulated);
}
#endif

static void a_probe_stays_before_an_argument_or_the_stack_changes(void **state)
{
	(void)state;
	assert_false(PLACE(clobbers, 1).emulated);
	assert_false(PLACE(truncates, 1).emulated);
	assert_false(PLACE(multiplies, 3).emulated);
	assert_false(PLACE(reserves, 1).emulated);
}

static void a_probe_stays_off_code_that_may_not_run_exactly_once(void **state)
{
	(void)state;
	assert_false(PLACE(loops, 1).emulated);
	assert_false(PLACE(switches, 1).emulated);
	assert_false(PLACE(returns, 1).emulated);
	assert_false(PLACE(rejoins, 1).emulated);
}

static void returns_are_found_beyond_a_tail_call(void **state)
{
	(void)state;
	PLACE(leaves, 1);
	assert_int_equal(found_returns->len, 3);
	assert_int_equal(g_array_index(found_returns, uint64_t, 0),
			 linked(leaves_end) - RETURN_BYTES);
	assert_int_equal(g_array_index(found_returns, uint64_t, 2),
			 linked(branches_end) - RETURN_BYTES);
}

static void releases_that_expose_return_probes_to_seccomp_are_known(void **state)
{
	(void)state;
	assert_false(returns_release_is_suspect("6.8.0-51-generic"));
	assert_true(returns_release_is_suspect("6.11.0-29-generic"));
	assert_true(returns_release_is_suspect("6.12.9"));
	assert_false(returns_release_is_suspect("6.12.38+deb13-amd64"));
	assert_true(returns_release_is_suspect("6.13.2-arch1"));
	assert_false(returns_release_is_suspect("6.14.0"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_probe_slides_to_the_first_emulated_instruction),
#ifdef __x86_64__
		cmocka_unit_test(an_argument_is_followed_to_its_copy),
#else
		cmocka_unit_test(a_probe_stays_before_the_return_address_is_signed),
#endif
		cmocka_unit_test(a_probe_stays_before_an_argument_or_the_stack_changes),
		cmocka_unit_test(a_probe_stays_off_code_that_may_not_run_exactly_once),
		cmocka_unit_test(returns_are_found_beyond_a_tail_call),
		cmocka_unit_test(releases_that_expose_return_probes_to_seccomp_are_known),
	};

	found_returns = g_array_new(false, false, sizeof(uint64_t));
	file = elf_file_open(open("/proc/self/exe", O_RDONLY), "");
	if (!file)
		return 1;
	return cmocka_run_group_tests_name("placement", tests, NULL, NULL);
}
