/* Marks the ends of the shim's code, so that the unwinder can tell its frames from the program's. */
SECTIONS
{
	.text 0 : {
		HIDDEN(own_text_start = .);
		*(.text.hot .text.hot.*) *(.text .text.*)
		HIDDEN(own_text_end = .);
	}
}
