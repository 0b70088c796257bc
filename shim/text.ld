/* Gathers the shim's code, so that the unwinder can tell its frames from the program's. */
SECTIONS
{
	accountd_text 0 : { *(.text.hot .text.hot.*) *(.text .text.*) }
}
